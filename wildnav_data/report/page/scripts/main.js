// Draws the view that the address names.
"use strict";

const VIEWS = new Map([
  ["overview", { draw: overviewView, tab: "Overview" }],
  ["episodes", { draw: episodesView, tab: "Episodes" }],
  ["episode", { draw: episodeView, under: "episodes" }],
  ["labels", { draw: labelsView, tab: "Labels" }],
  ["videos", { draw: videosView, tab: "Videos" }],
  ["video", { draw: videoView, under: "videos" }],
  ["dropped", { draw: droppedView, tab: "Dropped" }],
  ["evaluation", { draw: evaluationView, tab: "Evaluation" }],
  ["tail", { draw: tailView, tab: "Long tail" }],
]);

const main = document.querySelector("main");
const scrollByVisit = new Map();
let latest = {};

async function show() {
  const [before, now] = [latest, currentAddress()];
  scrollByVisit.set(before.visit, scrollY);
  if (!history.state) history.replaceState(Math.random(), "");
  latest = Object.assign(now, { visit: history.state });
  main.ariaBusy = true;
  const content = await drawView(now).catch((error) => emptyState("This cannot be shown", error.message));
  if (latest !== now) return;
  const focused = document.activeElement.id;
  main.replaceChildren(html("div.view", content));
  markTab(VIEWS.get(now.view)?.under ?? now.view);
  document.title = `${main.querySelector("h1, h2").textContent} · WILD-Nav`;
  const stays = before.path === now.path && before.choices.page === now.choices.page;
  if (before.visit) (document.getElementById(focused) ?? main.querySelector("h1"))?.focus({ preventScroll: true });
  if (scrollByVisit.has(now.visit) || !stays) scrollTo(0, scrollByVisit.get(now.visit) ?? 0);
  main.querySelector("tr[aria-current]")?.scrollIntoView({ block: "center" });
  main.ariaBusy = false;
}

async function drawView({ view, id, choices }) {
  summary = await load("summary");
  if (!VIEWS.has(view)) throw new Error("The report has no such page.");
  return VIEWS.get(view).draw(choices, id);
}

function markTab(current) {
  const tab = ([name, view]) =>
    view.tab && html("a", { href: address(name), "aria-current": name === current && "page" }, view.tab);
  document.querySelector("nav").replaceChildren(...[...VIEWS].map(tab).filter(Boolean));
}

function stepByKey({ key, target, altKey, ctrlKey, metaKey }) {
  const rel = { ArrowLeft: "prev", ArrowRight: "next" }[key];
  if (rel && !(altKey || ctrlKey || metaKey) && !target.closest("input, select")) {
    main.querySelector(`a[rel=${rel}][href]`)?.click();
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

history.scrollRestoration = "manual";
addEventListener("hashchange", show);
addEventListener("keydown", stepByKey);
document.getElementById("theme").addEventListener("click", switchTheme);
show();
