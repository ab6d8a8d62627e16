// What is rare, what is hard, and why the policy fails there.
"use strict";

const WORST_FIRST = { order: "mined_error" };
/** The miner's other notes are warnings, and stand at the top. */
const PLACED_NOTES = ["clusters", "benchmark", "sets"];

async function tailView() {
  if (!summary.tail) return [heading("Long tail"), noTail()];
  const tail = await load("tail");
  const lead =
    (tail.rarity === "rarity"
      ? "Rare episodes have the 5% least usual mixes of objects and motion. "
      : "Rare episodes are the 5% least usual in their look, conditions and motion. ") +
    `Hard ones are the worst 3% by ADE or by FDE, for the policy ${tail.policy}.`;
  const removed = `${counted(tail.removed, "mined episode")} left the dataset since. The tables still count them.`;
  return [
    heading("Long tail", lead),
    tail.removed > 0 && notice(removed),
    Object.entries(tail.notes).map(([topic, text]) => !PLACED_NOTES.includes(topic) && notice(text)),
    tailTiles(tail),
    columns(rarityPanel(tail), clusterMapPanel(tail)),
    tail.rarest.length > 0 && (await rarestScenes(tail)),
    tail.worst.length > 0 && (await worstEvents(tail)),
    tail.clusters.length > 0 && [clustersPanel(tail), enrichmentPanel(tail)],
    columns(causesPanel(tail), html("div.stack", doubtsPanel(), benchmarkPanel(tail))),
    columns(html("div.stack", patternsPanel(tail), collectPanel(tail)), lacksPanel(tail)),
  ];
}

function noTail() {
  const { argument } = summary.dataset;
  return emptyState(
    "Nothing is mined yet",
    "Mining finds the rare episodes, and the kinds of scene in which a policy fails.",
    [
      `wildnav-model eval constant-velocity ${argument} --split all --out predictions.parquet`,
      `wildnav mine ${argument} predictions.parquet --out tail`,
      `wildnav report ${argument} --out report --predictions predictions.parquet --tail tail`,
    ],
  );
}

function setSize(id) {
  return facetValue("set", id).count;
}

function setTile(id, label, note, order = WORST_FIRST) {
  return { label, value: number(setSize(id)), note, href: episodesAddress({ set: id, ...order }) };
}

function hardTile() {
  return { ...setTile("hard", "Hard episodes", `${number(setSize("rare_hard"))} of them rare`), href: address("tail") };
}

function tailTiles({ splits, rarity, rare_from }) {
  return tiles([
    setTile("mined", "Episodes mined", Object.keys(splits).join(", "), {}),
    setTile("rare", "Rare", rare_from !== null && `${words(rarity).toLowerCase()} of ${number(rare_from, 1)} or more`, {
      order: rarity,
    }),
    rarity !== "rarity" && setTile("paper_rare", "Rare by the paper", "grows with clutter", { order: "rarity" }),
    setTile("hard", "Hard", `${percent(setSize("rare_hard"), setSize("hard"))} of them rare`),
    setTile("events", "Hard events", "overlapping episodes, merged"),
    setTile("doubted", "Hard, label doubted", "perhaps not the policy's fault"),
  ]);
}

function rarityPanel(tail) {
  const quadrant = (id, meaning) => {
    const { label, count } = facetValue("set", id);
    return html(
      "a.cell",
      { href: episodesAddress({ set: id, ...WORST_FIRST }) },
      html("span", html("strong", number(count)), ` ${label.toLowerCase()}`),
      html("small", meaning),
    );
  };
  const quadrants = html(
    "div.quadrants",
    quadrant("common_hard", "a limit of the policy"),
    quadrant("rare_hard", "too little data"),
    quadrant("common_easy", "the bulk"),
    quadrant("rare_easy", "handled all the same"),
  );
  const key = legend([
    ["var(--accent)", "Mostly not hard"],
    ["var(--hard)", "Mostly hard"],
  ]);
  return panel(
    "Rarity against error",
    ["The stronger a cell, the more episodes it holds.", key],
    rarityGrid(tail),
    quadrants,
  );
}

function clusterMapPanel(tail) {
  if (!tail.map.length)
    return emptyState("No clusters", withCode(tail.notes.clusters ?? "The hard episodes are too few to cluster."));
  return panel(
    "Map of the hard episodes",
    tail.notes.clusters ?? "Similar scenes lie together. Click a point for its cluster's episodes.",
    clusterMap(tail),
    html("div.legend", tail.clusters.slice(0, CLUSTER_COLOURS.length).map(clusterName)),
  );
}

async function rarestScenes({ rarest }) {
  const choices = { set: "rare", order: "scene_rarity" };
  const more = link(episodesAddress(choices), `All ${counted(setSize("rare"), "rare episode")} →`);
  const reason = ({ id, label, count }) =>
    link(episodesAddress({ rare_for: id, order: choices.order }), `${label}: ${number(count)}`);
  const reasons = facetOf("rare_for").values.toSorted((one, other) => other.count - one.count);
  return [
    html("div.spread.under", html("h2", "The rarest scenes, one of each kind"), more),
    html("p.tags", "Rare for", reasons.map(reason)),
    await episodeCards(rarest, choices),
  ];
}

async function worstEvents({ worst }) {
  const choices = { set: "events", ...WORST_FIRST };
  const more = link(episodesAddress(choices), `All ${counted(setSize("events"), "event")} →`);
  const hint =
    !summary.policies.length && html("small", "Give the report --predictions too, and the predicted paths are drawn.");
  return [
    html("div.spread.under", html("h2", "The worst events"), hint || frameLegend([...summary.policies.keys()]), more),
    await episodeCards(worst, choices),
  ];
}

function enrichmentPanel(tail) {
  const caption =
    "A bubble's area counts events. Its colour compares the cause's share there with its share among all events. " +
    "A ring marks an excess that holds after correcting for multiple comparisons. ";
  return (
    tail.enrichment.length > 0 &&
    panel("Causes by cluster", [caption, causeSource(tail)], enrichmentBubbles(tail), enrichmentLegend())
  );
}

function causeSource({ teacher }) {
  return withCode(
    teacher
      ? `As judged by ${teacher}.`
      : "From geometric checks alone; with `--teacher`, a model looks at the images.",
  );
}

function causesPanel(tail) {
  const row = ([cause, events]) => ({
    label: words(cause),
    parts: [[events, "var(--hard)"]],
    value: number(events),
    note: percent(events, setSize("events")),
    href: episodesAddress({ set: "events", cause, ...WORST_FIRST }),
  });
  const rows = Object.entries(tail.causes)
    .filter(([, events]) => events > 0)
    .sort((one, other) => other[1] - one[1]);
  return panel("Causes", ["Hard events; one may have several. ", causeSource(tail)], bars(rows.map(row)));
}

function doubtsPanel() {
  const { values } = facetOf("suspect");
  const row = ({ id, label, count }) => ({
    label,
    parts: [[count, "var(--dropped)"]],
    value: number(count),
    note: percent(count, setSize("mined")),
    href: episodesAddress({ suspect: id, ...WORST_FIRST }),
  });
  const caption = values.length
    ? "Mined episodes whose walked path may be wrong, by the reason for doubt."
    : "No label is doubted.";
  return panel("Doubted labels", caption, values.length > 0 && bars(values.map(row)));
}

function benchmarkPanel({ sets, notes }) {
  const part = ({ id, label, count }) =>
    link(episodesAddress({ benchmark: id }), `${label}: ${counted(count, "episode")}`);
  const { benchmark } = summary.tail;
  const frozen =
    benchmark && html("span.tags", facetOf("benchmark").values.map(part), html("small", `version ${benchmark}`));
  const heldOut = benchmark && html("p", "Its episodes are held out: nothing else here was learnt from them.");
  const drawn =
    sets &&
    html("p", `Random, hard, and both mixed: ${counted(sets.episodes, "episode")} each, from the ${sets.split} split.`);
  return panel(
    "Benchmark and fine-tuning",
    null,
    facts([
      ["WILD-LongTail", [frozen, heldOut, notes.benchmark && html("p", withCode(notes.benchmark))]],
      ["Sets", [drawn, notes.sets && html("p", withCode(notes.sets))]],
    ]),
  );
}
