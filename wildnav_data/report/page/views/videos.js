// The list of videos. Only those on the page are loaded in full.
"use strict";

const VIDEOS_A_PAGE = 20;
/** Stands for no country in an address. Names are stripped of spaces, so none is this. */
const NOT_GIVEN = " ";
const VIDEO_ORDERS = new Map([
  ["episodes", ["Most episodes", (video) => -video.episodes]],
  ["longest", ["Longest", (video) => -video.seconds]],
  ["kept", ["Least kept", (video) => video.kept_s / video.seconds]],
]);

async function videosView(choices) {
  if (!summary.totals.videos) return [heading("Videos"), noEpisodes()];
  const found = (await load("videos")).filter((video) => videoMatches(video, choices));
  const [, rank] = VIDEO_ORDERS.get(choices.order) ?? [];
  if (rank) found.sort((one, other) => rank(one) - rank(other));
  const [shown, pager] = paged(found, VIDEOS_A_PAGE);
  const videos = await Promise.all(shown.map(({ id }) => load(`videos/${id}`)));
  return [
    heading("Videos"),
    videoFields(choices),
    html("div.spread", videosCount(found, choices), legend(KEPT_AND_DROPPED)),
    found.length ? html("section.panel", videosTable(videos)) : emptyState("No video matches", "Take a filter away."),
    pager,
  ];
}

function videoMatches({ id, source, city, country }, choices) {
  const folded = (text) => text.normalize("NFC").toLowerCase();
  return (
    (choices.city ?? city) === city &&
    [undefined, country ?? NOT_GIVEN].includes(choices.country) &&
    folded(`${source} ${id}`).includes(folded(choices.name ?? ""))
  );
}

function videoFields({ name }) {
  const places = (list) => [
    ["", "All"],
    ...list.map(({ id, label, videos }) => [id ?? NOT_GIVEN, `${label} (${number(videos)})`]),
  ];
  const onchange = ({ target }) => (location.hash = changedAddress({ name: target.value }));
  return html(
    "div.fields",
    html(
      "label.field",
      html("span", "Name or id"),
      html("input", { id: "search", type: "search", value: name, onchange }),
    ),
    chooser("city", "City", places(summary.cities)),
    chooser("country", "Country", places(summary.countries)),
    chooser("order", "Order", [["", "By name"], ...[...VIDEO_ORDERS].map(([key, [label]]) => [key, label])]),
  );
}

function videosCount(videos, { city, country, name }) {
  const sum = (field) => videos.reduce((total, video) => total + video[field], 0);
  const href = !name && country !== NOT_GIVEN && sum("episodes") > 0 && episodesAddress({ city, country });
  const episodes = link(href, counted(sum("episodes"), "episode"));
  return html(
    "p.count",
    { role: "status" },
    html("strong", counted(videos.length, "video")),
    ` · ${duration(sum("seconds"))} · `,
    episodes,
  );
}

function videosTable(videos) {
  const page = ({ id }) => address(`video/${id}`);
  return table(
    [
      ["Video", (video) => link(page(video), video.source), "text"],
      ["City", ({ city }) => city, "text"],
      ["Timeline", timeline, "wide"],
      ["Length", ({ seconds }) => clock(Math.round(seconds)), "number"],
      ["Kept", ({ kept_s, seconds }) => percent(kept_s, seconds), "number"],
      [
        "Episodes",
        ({ id, episodes }) => link(episodes > 0 && episodesAddress({ video: id }), number(episodes)),
        "number",
      ],
    ],
    videos,
  );
}
