// Making elements. Strings only ever become text nodes and attribute values, so nothing in the data is read as markup.
"use strict";

/** html("a.card.wide", {href}, "text", [more, children]). Null and false are left out, and so may the attributes be. */
function html(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return furnish(document.createElement(tag), classes, rest);
}

function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function furnish(element, classes, rest) {
  const isGiven = (value) => value !== null && value !== undefined && value !== false;
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (!isGiven(value)) continue;
    if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...rest.flat(Infinity).filter(isGiven));
  return element;
}
