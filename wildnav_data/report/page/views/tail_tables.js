// The long tail's clusters and patterns, as tables.
"use strict";

function clustersPanel({ clusters }) {
  const count = (field, filters) => (row) =>
    link(row[field] > 0 && episodesAddress({ cluster: row.cluster, ...filters, ...WORST_FIRST }), number(row[field]));
  const tableColumns = [
    ["Cluster", clusterName, "text"],
    ["Episodes", count("episodes"), "number"],
    ["Events", count("events", { set: "cluster_events" }), "number"],
    ["Rare", count("rare", { set: "rare" }), "number"],
    ["Label doubted", count("suspect", { set: "doubted" }), "number"],
    ["Hard among all such scenes", ({ hard_rate }) => percent(hard_rate), "number"],
    ["ADE (m)", ({ ade }) => number(ade, 2), "number"],
  ];
  return panel(
    "Clusters",
    "Kinds of scene in which the policy fails, largest first.",
    shortened(clusters, 8, (shown) => table(tableColumns, shown)),
  );
}

/** Each row is the value `idOf(row)` of the facet `key`. */
function patternsTable(key, idOf, rows, few, noteOf, lastColumn) {
  const linked = (field) => (row) => {
    const value = facetValue(key, idOf(row));
    return link(
      episodesAddress({ [key]: value.id, ...WORST_FIRST }),
      field === "count" ? number(value.count) : value.label,
    );
  };
  const tableColumns = [
    ["Pattern", (row) => [linked("label")(row), noteOf(row)], "text"],
    ["Episodes", linked("count"), "number"],
    ["ADE (m)", ({ ade }) => number(ade, 2), "number"],
    lastColumn,
  ];
  return shortened(rows, few, (shown) => table(tableColumns, shown));
}

function patternsPanel({ patterns }) {
  const caption =
    "A pattern is a meta-action with the nearest object. These add most to the mean, by being common or by being hard.";
  const share = ["Share of the error", ({ risk_share }) => percent(risk_share), "number"];
  return panel(
    "Where the mean error comes from",
    caption,
    patternsTable(
      "pattern",
      (row) => row.pattern,
      patterns,
      9,
      () => null,
      share,
    ),
  );
}

function lacksPanel({ lacks, unknown }) {
  const tableColumns = [
    ["Condition", ({ condition }) => condition, "text"],
    ["In the dataset", ({ evidence }) => evidence, "text"],
    ["ADE (m)", ({ ade }) => ade !== null && number(ade, 2), "number"],
  ];
  return (
    lacks.length + unknown.length > 0 &&
    panel(
      "What to film next",
      "What is missing, hard or scarce in all splits but tail_test.",
      lacks.length > 0 && table(tableColumns, lacks),
      unknown.length > 0 &&
        html("p", `Too few episodes have tags, detections or tracks to judge: ${unknown.join(", ")}.`),
    )
  );
}

function collectPanel({ collect }) {
  const title = "What to film next, going by the policy's errors";
  if (!collect.length) return panel(title, "No pattern has both a high error and enough hard events to be sure of it.");
  const hard = ({ rank, events }) =>
    link(episodesAddress({ collect: rank, set: "hard", ...WORST_FIRST }), number(events));
  const note = ({ is_scarce, city }) =>
    html(
      "small",
      [is_scarce && "scarce", summary.cities.length > 1 && city !== NO_CITY && `most often in ${city}`]
        .filter(Boolean)
        .join("; "),
    );
  const rows = patternsTable("collect", (row) => String(row.rank), collect, 6, note, ["Hard events", hard, "number"]);
  return panel(title, "Patterns in which more footage should help most, best first.", rows);
}
