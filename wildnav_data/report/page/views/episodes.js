// The episode browser.
"use strict";

const EPISODES_A_PAGE = 24;
const MENU_FACETS = [
  ...["city", "split", "action", "scenario", ...SCENE_TAGS],
  ...["object", "policy", "set", "cluster", "cause"],
];

async function episodesView(choices) {
  if (!summary.totals.episodes) return [heading("Episodes"), noEpisodes()];
  const stats = await loadStatistics();
  const filters = filtersOf(stats, choices);
  const rows = matchingRows(filters);
  const found = matchingSample(stats, filters, choices.order);
  const [shown, pager] = paged(found, EPISODES_A_PAGE);
  const menus = MENU_FACETS.map(facetOf).filter((facet) => facet?.values.length > 0);
  const orders = [["", "Shuffled"], ...stats.sample.orders.map(({ key, label }) => [key, label])];
  const partial = found.length < rows.length;
  return [
    heading("Episodes"),
    html(
      "div.fields",
      menus.map((facet) => facetMenu(stats, facet, filters, rows)),
      chooser("order", "Order", orders),
    ),
    filters.length > 0 &&
      html("div.chips", filters.map(filterChip), link(episodesAddress({ order: choices.order }), "Clear all")),
    html("div.spread", matchCount(found.length, rows.length), frameLegend([...summary.policies.keys()])),
    !rows.length && emptyState("No episode matches", "Take a filter away."),
    rows.length > 0 &&
      !found.length &&
      emptyState("None of these is in the sample", "The query below returns them all."),
    await episodeCards(
      shown.map(({ id }) => id),
      { ...choices, page: null },
    ),
    pager,
    rows.length > 0 && queryBox(`All ${number(rows.length)} in DuckDB`, episodesQuery(filters), partial),
  ];
}

function matchCount(sampled, all) {
  if (sampled === all) return html("p.count", { role: "status" }, html("strong", counted(all, "episode")));
  const why = " This page holds a sample, which favours uncommon cases.";
  return html("p.count", { role: "status" }, html("strong", `${number(sampled)} of ${counted(all, "episode")}.`), why);
}

/** Each option's count is what choosing it would give. */
function facetMenu(stats, facet, filters, rows) {
  const own = filters.find(({ key }) => key === facet.key);
  const counts = countValues(stats, facet, own ? matchingRows(filters.filter((filter) => filter !== own)) : rows);
  const chosen = currentAddress().choices[facet.key];
  const option = ({ id, label }, index) =>
    (counts[index] > 0 || id === chosen) && [id, `${label} (${number(counts[index])})`];
  return chooser(facet.key, facet.title, [["", "All"], ...facet.values.map(option).filter(Boolean)]);
}

function filterChip({ key, title, label }) {
  const attributes = { href: changedAddress({ [key]: null }), title: "Take this filter away" };
  return html(
    "a.chip",
    attributes,
    html("span", title),
    html("strong", label),
    html("span", { "aria-hidden": true }, "×"),
  );
}
