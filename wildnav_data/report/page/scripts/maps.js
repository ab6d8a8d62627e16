// Paths seen from above, to scale. Forward (x) is up, and left (y) is left.
"use strict";

const MAP_MARGIN = 0.1;

function isPoint(point) {
  return Boolean(point) && point.every(Number.isFinite);
}

function pointList(points) {
  return points.map((point) => point.map((value) => value.toFixed(1)).join(",")).join(" ");
}

/** Fits ground points into an image of width by height. Returns its scale, and the function from metres to it. */
function fitMap(points, width, height, leastSpanM) {
  const [forward, left] = [0, 1].map((axis) => points.filter(isPoint).map((point) => point[axis]));
  const span = (values) => Math.max(largest(values) - smallest(values), leastSpanM);
  const middle = (values) => (largest(values) + smallest(values)) / 2;
  const perMetre = (1 - 2 * MAP_MARGIN) * Math.min(width / span(left), height / span(forward));
  const [x, y] = [middle(forward), middle(left)];
  return {
    perMetre,
    place: (point) => [width / 2 - (point[1] - y) * perMetre, height / 2 - (point[0] - x) * perMetre],
  };
}

/** The grid's spacing in metres, and its lines. */
function mapGrid({ perMetre, place }, width, height) {
  const stepM = roundStep(Math.min(width, height) / perMetre / 9);
  const step = stepM * perMetre;
  const lines = (origin, size) => Array.from({ length: size / step + 2 }, (_, n) => (origin % step) + n * step);
  const [x, y] = place([0, 0]);
  const d = [
    ...lines(x, width).map((at) => `M${at},0V${height}`),
    ...lines(y, height).map((at) => `M0,${at}H${width}`),
  ];
  return [stepM, svg("path.grid", { d: d.join("") })];
}

function mapLine(map, points, colour, dotRadius, kind = "solid") {
  const placed = points.filter(isPoint).map(map.place);
  const dots = dotRadius > 0 && placed.map(([cx, cy]) => svg("circle", { cx, cy, r: dotRadius }));
  return svg(`g.line.${kind}`, { style: { color: colour } }, svg("polyline", { points: pointList(placed) }), dots);
}

function goalMark([x, y], radius) {
  return svg("path.goal", { d: `M${x},${y - radius}l${radius},${radius}l${-radius},${radius}l${-radius},${-radius}z` });
}

function plannedLines(map, episode, dotRadius) {
  return [
    mapLine(map, [[0, 0], ...episode.future], "var(--truth)", dotRadius),
    episode.predictions.map(({ policy, waypoints }) =>
      mapLine(map, [[0, 0], ...waypoints], policyColour(policy), dotRadius),
    ),
  ];
}

function plannedPoints(episode) {
  return [[0, 0], ...episode.future, ...episode.predictions.flatMap(({ waypoints }) => waypoints)];
}

/** For an image's corner: a level camera does not see the first few metres of ground, and so often none of a turn. */
function insetMap(episode) {
  const map = fitMap(plannedPoints(episode), 64, 64, 6);
  return svg("svg.inset", { viewBox: "0 0 64 64", "aria-hidden": true }, plannedLines(map, episode, 1.6));
}

/** Close up, it shows the five seconds on either side. Otherwise it reaches to the goal and the objects. */
function episodeMap(episode, close) {
  const [width, height] = [360, 340];
  const things = episode.objects ?? [];
  const near = [...episode.history, ...plannedPoints(episode)];
  const route = episode.route.slice(0, episode.goal_horizon_s);
  const map = fitMap(close ? near : [...near, ...route, ...things.map(({ x_m, y_m }) => [x_m, y_m])], width, height, 6);
  const [stepM, grid] = mapGrid(map, width, height);
  const thing = ({ category, x_m, y_m, distance_m }) => {
    const [x, y] = map.place([x_m, y_m]);
    const title = svg("title", `${category}, ${number(distance_m, 1, " m")}`);
    return svg("rect.thing", { x: x - 3.5, y: y - 3.5, width: 7, height: 7, rx: 1.5 }, title);
  };
  const [x, y] = map.place([0, 0]);
  const image = svg(
    "svg.map",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The episode from above" },
    grid,
    mapLine(map, route.slice(episode.future.length - 1), "var(--truth)", 0, "dashed"),
    mapLine(map, episode.history, "var(--muted)", 2.5),
    things.map(thing),
    goalMark(map.place(episode.goal), 8),
    plannedLines(map, episode, 3),
    svg("path.camera", { d: `M${x},${y - 8}l6,14l-6,-3l-6,3z` }),
  );
  return html("figure", image, html("figcaption", `Squares of ${stepM} m, and a dot each second.`));
}

/** One tracking segment of a video. Each dot leads to an episode. */
function segmentMap(segment, width, height) {
  const points = segment.runs.flat();
  const map = fitMap(points, width, height, 10);
  const [stepM, grid] = mapGrid(map, width, height);
  const dot = ({ id, t, at }) => {
    const [cx, cy] = map.place(at);
    const title = svg("title", `The episode at ${clock(t)}`);
    return svg(
      "a",
      { href: address(`episode/${id}`), tabindex: -1 },
      svg("circle.episode-dot", { cx, cy, r: 3 }, title),
    );
  };
  const [cx, cy] = map.place(points[0]);
  const image = svg(
    "svg.map",
    { viewBox: `0 0 ${width} ${height}`, "aria-label": "The path from above" },
    grid,
    segment.runs.map((run) => mapLine(map, run, "var(--accent)", 0)),
    svg("circle.start", { cx, cy, r: 6 }, svg("title", "The start")),
    segment.episodes.map(dot),
  );
  const times = `${clock(segment.start_s)} to ${clock(segment.end_s)}`;
  return html(
    "figure",
    image,
    html("figcaption", `${times} · ${number(segment.length_m, 0, " m")} · squares of ${stepM} m`),
  );
}
