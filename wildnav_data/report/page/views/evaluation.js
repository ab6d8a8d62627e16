// The tables that `wildnav-model eval` left in each predictions file. Nothing is scored here.
"use strict";

const SCORE_GROUPS = [
  ["benchmark", "Benchmark"],
  ["scenario", "Scenario"],
  ["meta_action", "Meta-action"],
  ["city", "City"],
  ["time_of_day", "Time of day"],
  ["weather", "Weather"],
  ["place", "Place"],
  ["surface", "Surface"],
];
const GROUP_FACETS = {
  city: "city",
  meta_action: "action",
  scenario: "scenario",
  ...Object.fromEntries(SCENE_TAGS.map((tag) => [tag, tag])),
};
const ROLES = { baseline: "baseline that sees no image", swapped: "shown another episode's images" };

function evaluationView(choices) {
  const { policies } = summary;
  if (!policies.length) return [heading("Evaluation"), noPredictions()];
  const index = Math.max(
    0,
    policies.findIndex(({ key }) => key === choices.policy),
  );
  const policy = policies[index];
  const removed = `${counted(policy.removed, "scored episode")} left the dataset since. The tables still count them.`;
  return [
    heading("Evaluation", "Errors of the five predicted waypoints against the walked path. Lower is better."),
    policies.length > 1 && [
      comparisonPanel(policies),
      switcher(
        "policy",
        policies.map(({ key, name }) => [key, name]),
        policy.key,
      ),
    ],
    policy.goal === "paper" && notice("The goal is the fifth waypoint, so copying it gives an FDE of 0."),
    policy.removed > 0 && notice(removed),
    overall(policy)
      ? [policyTiles(policy), baselinesPanel(policy, index), groupsPanel(policy, index, choices.group)]
      : noTables(policy),
    columns(
      panel(
        "Distribution of the error",
        "Click a bar to see its episodes.",
        histogram(policy.error_facet, barColour(index)),
      ),
      measuresPanel(),
    ),
  ];
}

function noPredictions() {
  const { argument } = summary.dataset;
  return emptyState("No predictions yet", "Score a trained run or a baseline, and give the report its file.", [
    `wildnav-model eval constant-velocity ${argument} --split all --out predictions.parquet`,
    `wildnav report ${argument} --out report --predictions predictions.parquet`,
  ]);
}

function noTables({ file }) {
  const command = `wildnav-model eval FILE ${summary.dataset.argument} --out scored.parquet`;
  return emptyState("No evaluation tables", `${file} holds none. Have it scored, and give the report the result.`, [
    command,
  ]);
}

/** The colours that stand out on an image are too loud for a chart. */
function barColour(index) {
  return `color-mix(in srgb, ${policyColour(index)} 62%, var(--neutral))`;
}

function overall(policy) {
  return scoresOf(policy, "all", "policy")[0];
}

function scoresOf(policy, group, role) {
  return policy.scores.filter((score) => score.group === group && (!role || score.role === role));
}

function worstFirst(policy, filters = {}) {
  return episodesAddress({ policy: policy.key, ...filters, order: policy.error_facet });
}

function bestBaseline(policy, { group, name }, field) {
  const rivals = scoresOf(policy, group, "baseline").filter((score) => score.name === name && score[field] !== null);
  return rivals.sort((one, other) => one[field] - other[field])[0];
}

function policyTile(policy) {
  const score = overall(policy);
  return (
    score && {
      label: "Mean error (ADE)",
      value: number(score.ade, 2, " m"),
      note: policy.name,
      href: address("evaluation"),
    }
  );
}

function policyTiles(policy) {
  const score = overall(policy);
  const tile = (label, field, decimals, unit) => {
    const rival = bestBaseline(policy, score, field);
    const note = rival && `best baseline: ${number(rival[field], decimals, unit)}`;
    return { label, value: number(score[field], decimals, unit), note, href: worstFirst(policy) };
  };
  const chosenBy = policy.benchmark ? `benchmark ${policy.benchmark}` : policy.splits.join(", ");
  const scope = `${counted(score.videos, "video")}; ${chosenBy}`;
  return tiles([
    {
      label: "Episodes scored",
      value: number(score.episodes),
      note: scope,
      href: episodesAddress({ policy: policy.key }),
    },
    tile("Mean error (ADE)", "ade", 3, " m"),
    tile("Final error (FDE)", "fde", 3, " m"),
    tile("Heading error (MAOE)", "maoe", 1, "°"),
  ]);
}

/** Rows are scores with a `label`, a `colour`, and an `href` where the page holds their episodes. */
function scoresTable(title, rows, extraColumn) {
  const most = largest(rows.map((row) => row.ade_interval?.[1] ?? row.ade ?? 0));
  const measure = (field, decimals) => (row) => {
    const interval = row[`${field}_interval`]?.map((end) => number(end, decimals)).join(" to ");
    return [number(row[field], decimals), interval && html("small", interval)];
  };
  const optional = (name, field, format) =>
    rows.some((row) => (row[field] ?? null) !== null) && [name, (row) => format(row[field] ?? null), "number"];
  const draw = (shown) =>
    table(
      [
        [title, (row) => [link(row.href, row.label), row.note && html("small", row.note)], "text"],
        [
          "Episodes",
          (row) => [link(row.href, number(row.episodes)), html("small", counted(row.videos, "video"))],
          "number",
        ],
        ["ADE (m)", measure("ade", 3), "number"],
        ["", (row) => link(row.href, intervalBar(row.ade, row.ade_interval, most, row.colour)), "wide optional"],
        extraColumn,
        ["FDE (m)", measure("fde", 3), "number"],
        ["MAOE (°)", measure("maoe", 1), "number"],
        optional("Meta-action right", "meta_action_accuracy", percent),
        optional("Macro F1", "meta_action_f1", (value) => number(value, 2)),
        optional("Arrival right", "arrival_accuracy", percent),
      ],
      shown,
    );
  return shortened(rows, 12, draw);
}

function comparisonPanel(policies) {
  const row = (policy, index) => {
    return (
      overall(policy) && {
        ...overall(policy),
        label: policy.name,
        note: policy.file,
        colour: barColour(index),
        href: worstFirst(policy),
      }
    );
  };
  const comparable = policies.every(({ episodes_digest }) => episodes_digest === policies[0].episodes_digest);
  const warning = !comparable && notice("These files score different episodes, so their figures do not compare.");
  return panel(
    "Policies",
    comparable && "On the same episodes.",
    warning,
    scoresTable("Policy", policies.map(row).filter(Boolean)),
  );
}

function baselinesPanel(policy, index) {
  const row = (score) =>
    score.role === "policy" // the report holds only its errors, so only its row is a link
      ? { ...score, label: policy.name, colour: barColour(index), href: worstFirst(policy) }
      : { ...score, label: score.policy, note: ROLES[score.role], colour: "var(--neutral)" };
  const caption = "On the same episodes. Ranges are 95% confidence intervals, from resampling whole videos.";
  return panel("Against the baselines", caption, scoresTable("Policy", scoresOf(policy, "all").map(row)));
}

function groupsPanel(policy, index, asked) {
  const groups = SCORE_GROUPS.filter(([name]) => scoresOf(policy, name).length);
  if (!groups.length) return null;
  const [group, title] =
    groups.find(([name]) => name === asked) ??
    groups.find(([name]) => scoresOf(policy, name, "policy").length > 1) ??
    groups[0];
  const row = (score) => {
    const key = GROUP_FACETS[group];
    const filters = key ? facetValue(key, score.name) && { [key]: score.name } : benchmarkFilters(policy, score.name);
    const label = facetValue(key, score.name)?.label ?? score.name;
    return { ...score, label, colour: barColour(index), href: filters && worstFirst(policy, filters) };
  };
  const rows = scoresOf(policy, group, "policy")
    .map(row)
    .sort((one, other) => other.ade - one.ade);
  const rival = (score) => {
    const best = bestBaseline(policy, score, "ade");
    return best ? [number(best.ade, 3), html("small", best.policy)] : MISSING;
  };
  return panel(
    `Where ${policy.name} errs most`,
    switcher("group", groups, group),
    scoresTable(title, rows, ["Best baseline ADE", rival, "number"]),
  );
}

/** Only the long-tail folder knows which episodes are in Test-hard. */
function benchmarkFilters(policy, name) {
  if (summary.tail?.benchmark === policy.benchmark) return { benchmark: name };
  return name === "Test-all" && {};
}

function measuresPanel() {
  return panel(
    "The measures",
    null,
    facts([
      ["ADE", "The mean distance between the five predicted waypoints and the true ones."],
      ["FDE", "The same distance at the fifth waypoint alone."],
      ["MAOE", "The largest error in direction among the waypoints. Episodes that hardly move are left out."],
      ["Baselines", "Formulas that use only the past path and the goal. A useful policy beats them."],
    ]),
  );
}
