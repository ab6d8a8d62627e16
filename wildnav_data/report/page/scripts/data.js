// Loading the files in data/, each when it is first needed. Each is a script that calls receive().
"use strict";

const received = new Map();
const requests = new Map();

/** data/summary.js, which main.js loads before any view is drawn. */
let summary;
const NO_CITY = "unknown";
/** A tag that no episode has is no facet. */
const SCENE_TAGS = ["time_of_day", "weather", "place", "surface"];

function receive(name, value) {
  received.set(name, value);
}

function load(name) {
  const src = `data/${name}.js`;
  const request = (resolve, reject) => {
    const onload = () => resolve(received.get(name));
    const onerror = () => reject(new Error(`${src} is missing. Keep the report's folder whole, or build it again.`));
    document.head.append(html("script", { src, onload, onerror }));
  };
  if (!requests.has(name)) requests.set(name, new Promise(request));
  return requests.get(name);
}

/** A facet is one way to divide the episodes. Each of its values has an id, a label, a count and an SQL condition. */
function facetOf(key) {
  return summary.facets.find((facet) => facet.key === key);
}

function facetValue(key, id) {
  return facetOf(key)?.values.find((value) => value.id === id);
}

/** A policy may name an action that the dataset does not know. */
function actionLabel(name) {
  return facetValue("action", name)?.label ?? name;
}
