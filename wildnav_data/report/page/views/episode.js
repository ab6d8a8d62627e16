// One episode: its image, its paths and its rationale.
"use strict";

async function episodeView(choices, id) {
  const stats = await loadStatistics();
  if (!stats.sample.episodes.some((sampled) => sampled.id === id))
    throw new Error(`This report does not hold the episode ${id}.`);
  const episode = await load(`episodes/${id}`);
  const siblings = matchingSample(stats, filtersOf(stats, choices), choices.order).map((sampled) => sampled.id);
  const source = link(address(`video/${episode.video_id}`), episode.source);
  const close = choices.map !== "far";
  return [
    html(
      "div.spread",
      backToList(choices, siblings.indexOf(id)),
      episodeSteps(choices, siblings, siblings.indexOf(id)),
    ),
    heading(actionLabel(episode.meta_action), [whereAndWhen(episode), source]),
    html(
      "div.split",
      html(
        "div.stack",
        html("section", frameImage(episode, true), historyStrip(episode), imageKey(episode)),
        episode.predictions.length > 0 && predictionsPanel(episode),
        episode.tail ? columns(labelsPanel(episode), episodeTailPanel(episode.tail)) : labelsPanel(episode),
      ),
      html(
        "div.stack",
        rationalePanel(episode),
        panel(
          "From above",
          switcher(
            "map",
            [
              ["", "Nearby"],
              ["far", "To the goal"],
            ],
            close ? "" : "far",
          ),
          episodeMap(episode, close),
        ),
      ),
    ),
  ];
}

function backToList(choices, place) {
  const page = place >= EPISODES_A_PAGE ? Math.floor(place / EPISODES_A_PAGE) + 1 : null;
  return link(episodesAddress({ ...choices, map: null, page }), "← Episodes");
}

function episodeSteps(choices, siblings, place) {
  const step = (to, label, rel) =>
    stepButton(to in siblings && address(`episode/${siblings[to]}`, choices), label, rel);
  const position = html(
    "span",
    { title: "The arrow keys step too" },
    `${number(place + 1)} of ${number(siblings.length)} in this report`,
  );
  return (
    place >= 0 && html("div.pager", step(place - 1, "← Previous", "prev"), position, step(place + 1, "Next →", "next"))
  );
}

function imageKey({ drawn, predictions }) {
  const unseen = !drawn.dots.length && html("small", "The true waypoints lie outside the image.");
  return html("div.spread", frameLegend(predictions.map(({ policy }) => policy)), unseen);
}

function historyStrip(episode) {
  const { images } = episode;
  const still = (src, index) => {
    const ago = images.length - 1 - index;
    const when = ago ? `${ago} s before` : "Now";
    return html("figure", html("img", { loading: "lazy", src, alt: when }), html("figcaption", when));
  };
  return html("div.strip", { style: { "--shape": largeShape(episode) } }, images.map(still));
}

function rationalePanel({ rationale, rationale_source, rationale_failure, objects }) {
  if (!rationale)
    return panel(
      "Rationale",
      null,
      html("p", rationale_failure ? `It failed a check: ${rationale_failure}` : "There is none."),
    );
  const seen = ({ category, position, distance_m }) =>
    html("span.tag", `${category}, ${position}, ${number(distance_m, 0, " m")}`);
  const perceived = rationale.perception.length
    ? shortened(rationale.perception, 4, (things) => html("div.tags", things.map(seen)))
    : html("p", objects ? "No objects." : "No detector ran.");
  return panel(
    "Rationale",
    `Written by the ${rationale_source}. Only the plan knows what came next.`,
    html(
      "div.prose",
      html("h3", "Perception"),
      perceived,
      html("h3", "Analysis"),
      Object.entries(rationale.analysis).map(([topic, text]) =>
        html("p", html("span.topic", `${words(topic)}. `), text),
      ),
      html("h3", "Planning"),
      html("p", rationale.planning.text),
    ),
  );
}

function predictionsPanel({ predictions }) {
  const name = ({ policy }) => legend([[policyColour(policy), summary.policies[policy].name]]);
  const scores = table(
    [
      ["Policy", name],
      predictions.some(({ meta_action }) => meta_action) && [
        "Meta-action",
        ({ meta_action }) => (meta_action ? actionLabel(meta_action) : MISSING),
      ],
      ["ADE", ({ ade }) => number(ade, 2, " m"), "number"],
      ["FDE", ({ fde }) => number(fde, 2, " m"), "number"],
    ],
    predictions,
  );
  const reasoning = ({ policy, rationale }) =>
    rationale &&
    html("div.prose", html("h3", `What ${summary.policies[policy].name} wrote`), html("p.lines", rationale));
  return panel("Predictions", null, scores, predictions.map(reasoning));
}

function facetLink(key, id) {
  return link(episodesAddress({ [key]: id }), facetValue(key, id)?.label ?? id);
}

function labelsPanel(episode) {
  const goal = `${number(Math.hypot(...episode.goal), 1, " m")} away, reached in ${episode.goal_horizon_s} s`;
  return panel(
    "Labels",
    null,
    facts([
      ["Meta-action", facetLink("action", episode.meta_action)],
      [
        "Scenarios",
        episode.scenarios.length
          ? html(
              "span.tags",
              episode.scenarios.map((id) => facetLink("scenario", id)),
            )
          : "None",
      ],
      ...SCENE_TAGS.filter((tag) => episode[tag]).map((tag) => [facetOf(tag).title, facetLink(tag, episode[tag])]),
      ["Goal", goal + (episode.arrived ? "; counts as arrived" : "")],
      ["Split", facetLink("split", episode.split)],
      ["Confidence", number(episode.pose_confidence, 2)],
      ["Expected error", number(episode.expected_error_m, 2, " m")],
      ["Scale", facetLink("scale", episode.scale_source)],
      ["Episode", html("code", episode.id)],
    ]),
  );
}

function episodeTailPanel(tail) {
  const { rarity, is_rare, is_hard, cluster, pattern, pattern_label, suspect, causes, cause_source, reflection } = tail;
  const { scene_rarity, is_scene_rare = is_rare, rare_for } = tail;
  const set = `${is_scene_rare ? "rare" : "common"}_${is_hard ? "hard" : "easy"}`;
  const judge = html("small", cause_source === "teacher" ? "as judged by the teacher" : "from geometric checks alone");
  return panel(
    "In the long tail",
    null,
    facts([
      ["Kind", facetLink("set", set)],
      ["Scene rarity", scene_rarity !== undefined && number(scene_rarity, 2)],
      ["Rare for", rare_for && rare_for.join(", ")],
      ["The paper's rarity", number(rarity, 2)],
      ["Pattern", facetValue("pattern", pattern) ? facetLink("pattern", pattern) : pattern_label],
      ["Cluster", cluster >= 0 && facetLink("cluster", String(cluster))],
      [
        "Causes",
        causes?.length > 0 &&
          html(
            "span.tags",
            causes.map((id) => facetLink("cause", id)),
            judge,
          ),
      ],
      ["Doubt about the label", suspect && facetLink("suspect", suspect)],
      ["Reflection", reflection],
    ]),
  );
}
