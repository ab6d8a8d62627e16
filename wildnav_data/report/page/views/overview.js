// What the dataset holds, at a glance.
"use strict";

async function overviewView() {
  const { totals, dataset, notices, cities, countries } = summary;
  const top = [heading(dataset.title, "Navigation episodes from first-person video."), notices.map(notice)];
  if (!totals.videos) return [top, noEpisodes()];
  const hasCountries = countries.some(({ id }) => id !== null);
  return [
    top,
    headlineTiles(),
    totals.episodes ? await featuredEpisodes() : noEpisodes(),
    columns(
      html("div.stack", placePanel("city", cities), hasCountries && placePanel("country", countries), builtPanel()),
      html("div.stack", droppedPanel(), totals.episodes > 0 && panel("Episodes by split", null, facetBars("split"))),
    ),
  ];
}

function headlineTiles() {
  const { videos, seconds, kept_s, episodes } = summary.totals;
  const cities = summary.cities.filter(({ id }) => id !== NO_CITY).length;
  const actions = facetOf("action").values;
  return tiles([
    {
      label: "Episodes",
      value: number(episodes),
      note: `${actions.filter(({ count }) => count).length} of ${actions.length} meta-actions`,
      href: address("episodes"),
    },
    {
      label: "Footage",
      value: duration(seconds),
      note: counted(videos, "video") + (cities ? ` from ${counted(cities, "city", "cities")}` : ""),
      href: address("videos"),
    },
    {
      label: "Kept",
      value: percent(kept_s, seconds),
      note: `${duration(seconds - kept_s)} dropped`,
      href: address("dropped"),
    },
    summary.policies.length > 0 && policyTile(summary.policies[0]),
    summary.tail && hardTile(),
  ]);
}

async function featuredEpisodes() {
  const more = link(address("episodes"), "Browse the episodes →");
  return html(
    "section",
    await episodeCards(summary.featured),
    html("div.spread.under", frameLegend([...summary.policies.keys()]), more),
  );
}

function placePanel(key, places) {
  const row = ({ id, label, seconds, kept_s }) => ({
    label,
    parts: [
      [kept_s, "var(--accent)"],
      [seconds - kept_s, "var(--dropped)"],
    ],
    value: duration(seconds, places[0].seconds),
    note: `${percent(kept_s, seconds)} kept`,
    href: address("videos", { [key]: id ?? NOT_GIVEN }),
  });
  return panel(`Footage by ${key}`, legend(KEPT_AND_DROPPED), bars(places.map(row), 8));
}

function droppedPanel() {
  const title = "Where the dropped time went";
  if (!summary.reasons.length) return panel(title, "Nothing was dropped.");
  const row = ({ name, seconds, spans }) => ({
    label: words(name),
    image: spanImage(spans.find(({ image }) => image) ?? spans[0]),
    parts: [[seconds, "var(--dropped)"]],
    value: duration(seconds, summary.reasons[0].seconds),
    note: percent(seconds, summary.totals.seconds),
    href: address("dropped", { reason: name }),
  });
  return panel(title, "With each reason's share of all footage.", bars(summary.reasons.map(row), 8));
}

function builtPanel() {
  const uses = (values) =>
    values.map(({ name, videos }) => (values.length > 1 ? `${name} (${counted(videos, "video")})` : name));
  return panel(
    "How it was built",
    null,
    facts(summary.built.map(({ title, values }) => [title, uses(values).join(", ")])),
  );
}
