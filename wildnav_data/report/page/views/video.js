// One video: what became of each second, and where the camera went.
"use strict";

async function videoView(choices, id) {
  if (!(await load("videos")).some((video) => video.id === id))
    throw new Error(`This report does not hold the video ${id}.`);
  const video = await load(`videos/${id}`);
  const ends = html("div.spread.under", html("small", clock(0)), html("small", clock(Math.round(video.seconds))));
  return [
    html("div.spread", link(address("videos"), "← Videos")),
    heading(video.source, [video.city !== NO_CITY && video.city, video.country].filter(Boolean).join(", ")),
    tiles([
      { label: "Episodes", value: number(video.episodes), href: video.episodes > 0 && episodesAddress({ video: id }) },
      { label: "Length", value: clock(Math.round(video.seconds)) },
      { label: "Kept", value: percent(video.kept_s, video.seconds) },
      { label: "Median speed", value: number(video.median_speed_mps, 2, " m/s") },
    ]),
    panel("Timeline", legend(KEPT_AND_DROPPED), timeline(video), ends),
    columns(pathsPanel(video), html("div.stack", spansPanel(video, choices), cameraPanel(video))),
  ];
}

function pathsPanel({ segments }) {
  const title = "Path from above";
  if (!segments.length) return panel(title, "None of this video was kept, so it has no path.");
  const marks = "The ring is the start, and each dot is an episode in this report.";
  if (segments.length === 1) return panel(title, marks, segmentMap(segments[0], 520, 440));
  const maps = shortened(segments, 6, (shown) =>
    html(
      "div.maps",
      shown.map((segment) => segmentMap(segment, 260, 240)),
    ),
  );
  return panel(title, `Tracking starts anew after a cut or a loss, so each piece has its own map. ${marks}`, maps);
}

function spansPanel(video, choices) {
  const verdict = ({ verdict: name, detail, episodes, index }) => {
    const span = video.spans[index];
    if (name === KEPT)
      return ["Kept", html("small", link(spanAddress(video, span, index), counted(episodes, "episode")))];
    return [link(address("dropped", { reason: name }), words(name)), html("small", detail)];
  };
  const spanTable = table(
    [
      ["From", ({ start_s }) => clock(start_s)],
      ["Length", ({ start_s, end_s }) => duration(end_s - start_s), "number"],
      ["Verdict", verdict, "text"],
      ["", (span) => span.image && spanImage(span), "number"],
    ],
    video.spans.map((span, index) => ({ ...span, index })),
    ({ index }) => ({ "aria-current": String(index) === choices.span && "true" }),
  );
  return panel("Every second", null, html("div.span-table", { tabindex: 0 }, spanTable));
}

function cameraPanel(video) {
  const scales = video.seconds_by_scale_source.map(({ name }) => name).join(", ");
  const url = /^https?:\/\//i.test(video.url)
    ? html("a", { href: video.url, rel: "noreferrer", target: "_blank" }, video.url)
    : video.url;
  return panel(
    "Camera and source",
    null,
    facts([
      ["Image", `${video.width_px} × ${video.height_px} at ${number(video.fps, 0, " fps")}`],
      [
        "Field of view",
        video.fov_deg && `${number(video.fov_deg, 0, "°")}, ${video.given_fov_deg ? "given" : "estimated"}`,
      ],
      ["Camera height", video.camera_height_m && number(video.camera_height_m, 2, " m")],
      ["Source of the scale", scales],
      ["Platform", words(video.platform)],
      ["Address", url],
      ["Licence", video.license],
      ["Video", html("code", video.id)],
    ]),
  );
}
