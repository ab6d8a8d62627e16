// How the labels are distributed over every episode.
"use strict";

const DIRECTIONS = ["sharp_left", "left", "straight", "right", "sharp_right"];
const SPEED_TRENDS = ["speed_up", "keep", "slow_down"];

function labelsView() {
  const { episodes } = summary.totals;
  if (!episodes) return [heading("Labels"), noEpisodes()];
  return [
    heading("Labels", `Over all ${counted(episodes, "episode")}. Click a bar or a cell to browse them.`),
    columns(
      panel("Meta-actions", "What the camera does in the next five seconds.", actionGrid()),
      html(
        "div.stack",
        panel("Scenarios", "An episode may have several, or none.", facetBars("scenario")),
        panel("Rationales", "Who wrote them.", facetBars("writer")),
      ),
    ),
    scenePanels(),
    columns(
      panel("Speed", "Over the second that follows.", histogram("speed")),
      panel("Sideways shift", "After five seconds. Left is negative here.", histogram("shift")),
      panel("Distance to the goal", "In a straight line.", histogram("goal")),
      panel("Pose confidence", "It halves with every 15% of expected error in distance.", histogram("confidence")),
    ),
    columns(
      objectsPanel(),
      html(
        "div.stack",
        panel(
          "Source of the scale",
          "Where the metres come from. All but a given one are estimates.",
          facetBars("scale"),
        ),
        panel("Episodes by city", null, facetBars("city", 6)),
      ),
    ),
  ];
}

function scenePanels() {
  const facets = SCENE_TAGS.map(facetOf).filter(Boolean);
  const caption = "Unknown where the scene model was unsure, or did not run.";
  return facets.length > 0 && columns(...facets.map(({ key, title }) => panel(title, caption, facetBars(key))));
}

function actionGrid() {
  const { values } = facetOf("action");
  const most = largest(values.map(({ count }) => count));
  const cell = ({ id, label, count }, named) =>
    html(
      count ? "a.cell" : "span.cell",
      {
        href: count > 0 && episodesAddress({ action: id }),
        title: `${label}: ${counted(count, "episode")}`,
        style: { "--strength": Math.sqrt(count / most) },
      },
      named && html("small", label),
      html("strong", number(count)),
      !named && html("small", percent(count, summary.totals.episodes)),
    );
  const ids = SPEED_TRENDS.map((trend) => DIRECTIONS.map((direction) => `${direction}_${trend}`));
  return html(
    "div.actions",
    html("span"),
    DIRECTIONS.map((direction) => html("span.across", words(direction))),
    ids.map((row, index) => [
      html("span.down", words(SPEED_TRENDS[index])),
      row.map((id) => cell(facetValue("action", id), false)),
    ]),
    html("span.down", "Other"),
    values.filter(({ id }) => !ids.flat().includes(id)).map((value) => cell(value, true)),
  );
}

function objectsPanel() {
  const { detected, episodes } = summary.totals;
  if (!detected) {
    const explanation =
      "No detector ran. Build the videos again into a new dataset, without --no-detect, for objects and blurred heads.";
    return emptyState("Objects in view", withCode(explanation), ["wildnav build walk.mp4 --out with-objects"]);
  }
  const coverage = detected < episodes ? ` A detector ran on ${number(detected)} of them.` : "";
  const found = facetOf("object").values.length ? facetBars("object") : html("p", "The detector found nothing.");
  return panel("Objects in view", `Episodes with at least one.${coverage}`, found);
}
