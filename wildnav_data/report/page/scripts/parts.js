// The pieces from which every view is put together.
"use strict";

function heading(title, lead, above) {
  return html("div.heading", above, html("h1", { tabindex: -1 }, title), lead && html("p.lead", lead));
}

function panel(title, caption, ...content) {
  return html("section.panel", html("h2", title), caption && html("p.caption", caption), content);
}

function columns(...panels) {
  return html("div.columns", panels);
}

function link(href, ...content) {
  return href ? html("a", { href }, content) : html("span", content);
}

/** Headline numbers: [{label, value, note, href}]. */
function tiles(items) {
  const tile = ({ label, value, note, href }) =>
    html(href ? "a.tile" : "div.tile", { href }, html("span", label), html("strong", value), html("small", note));
  return html("div.tiles", items.filter(Boolean).map(tile));
}

/** Messages mark commands as `this`. Options are set as code too, so that no line breaks after their dashes. */
function withCode(text) {
  const parts = text.split(/(`[^`]*`|--[a-z][a-z-]*)/);
  return parts.map((part, index) => (index % 2 ? html("code.word", part.replaceAll("`", "")) : part));
}

function notice(text) {
  return html("p.notice", withCode(text));
}

function facts(pairs) {
  const given = pairs.filter((pair) => pair && pair[1]);
  return html(
    "dl.facts",
    given.map(([name, value]) => [html("dt", name), html("dd", value)]),
  );
}

/** Columns are [title, row => cell, "number"?]. */
function table(tableColumns, rows, rowAttributes = () => ({})) {
  const shown = tableColumns.filter(Boolean);
  const head = html(
    "tr",
    shown.map(([title, , kind]) => html("th", { class: kind, scope: "col" }, title)),
  );
  const line = (row) =>
    html(
      "tr",
      rowAttributes(row),
      shown.map(([, cell, kind]) => html("td", { class: kind }, cell(row))),
    );
  return html("div.scroller", html("table", html("thead", head), html("tbody", rows.map(line))));
}

/** Draws the first few items, and the rest when asked. */
function shortened(items, few, draw) {
  if (items.length <= few + 2) return draw(items);
  const showAll = () => {
    holder.replaceChildren(draw(items));
    holder.focus({ preventScroll: true });
  };
  const button = html("button.more", { type: "button", onclick: showAll }, `Show ${number(items.length - few)} more`);
  const holder = html("div", { tabindex: -1 }, draw(items.slice(0, few)), button);
  return holder;
}

function copyable(text) {
  const code = html("code", text);
  const copy = async ({ currentTarget: button }) => {
    getSelection().selectAllChildren(code);
    button.textContent =
      (await navigator.clipboard?.writeText(text).then(
        () => "Copied",
        () => null,
      )) ?? "Selected";
  };
  return html("div.copyable", html("pre", code), html("button", { type: "button", onclick: copy }, "Copy"));
}

function whereToRun() {
  const { name, remote } = summary.dataset;
  return remote
    ? "It needs your own credentials for the bucket."
    : ["Run it where the dataset is ", html("code", name), "."];
}

function queryBox(title, sql, open) {
  return html(
    "details.query",
    { open: open && "" },
    html("summary", title),
    copyable(sql),
    html("p.caption", whereToRun()),
  );
}

function emptyState(title, explanation, commands) {
  return html(
    "section.panel.empty",
    html("h2", title),
    html("p", explanation),
    commands && copyable(commands.join("\n")),
  );
}

function noEpisodes() {
  const build = [`wildnav build walk.mp4 --out ${summary.dataset.argument} --city Lisbon`];
  if (!summary.totals.videos) {
    return emptyState("No videos yet", "Add a video, a folder or a manifest, and build this report again.", build);
  }
  const advice = "One needs ten seconds of steady filming, facing the way you go, with the ground ahead in view. ";
  const why = summary.reasons.length > 0 && link(address("dropped"), "See why footage was dropped.");
  return emptyState("No episodes yet", [advice, why], build);
}

/** A drop-down list that sets one choice in the address. Options are [value, label]. */
function chooser(name, title, options) {
  const chosen = currentAddress().choices[name];
  const onchange = ({ target }) => (location.hash = changedAddress({ [name]: target.value }));
  const option = ([value, label]) => html("option", { value, selected: value === chosen && "" }, label);
  const select = html("select", { id: `choose-${name}`, onchange, class: chosen && "chosen" }, options.map(option));
  return html("label.field", html("span", title), select);
}

/** The same as a row of buttons. */
function switcher(name, options, chosen) {
  const button = ([value, label], index) => {
    const attributes = { id: `switch-${name}-${index}`, "aria-current": value === chosen && "true" };
    return html("a", { ...attributes, href: changedAddress({ [name]: value }) }, label);
  };
  return html("div.switcher", options.map(button));
}

/** The items on the address's page, and the links to the other pages. */
function paged(items, size) {
  const pages = Math.max(1, Math.ceil(items.length / size));
  const page = Math.min(pages, Math.max(1, parseInt(currentAddress().choices.page) || 1));
  const step = (to, label) => stepButton(to >= 1 && to <= pages && changedAddress({ page: to }), label);
  const place = html("span", `Page ${number(page)} of ${number(pages)}`);
  const pager = pages > 1 && html("div.pager", step(page - 1, "← Previous"), place, step(page + 1, "Next →"));
  return [items.slice((page - 1) * size, page * size), pager];
}

function stepButton(href, label, rel) {
  return html("a.button", { href, rel, "aria-disabled": !href && "true" }, label);
}

/** Entries are [CSS colour, label]. */
function legend(entries) {
  const entry = ([colour, label]) => html("span", html("i", { style: { background: colour } }), label);
  return html("div.legend", entries.filter(Boolean).map(entry));
}
