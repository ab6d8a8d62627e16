// An episode on its image. wildnav_format.overlay has already projected everything into the image's pixels.
"use strict";

const POLICY_COLOURS = 4;
const CARD_SHAPE = 16 / 9;
const NEAR_OBJECTS = 6;

function policyColour(index) {
  return `var(--policy-${index % POLICY_COLOURS})`;
}

function drawnPath({ bands, dots }, colour, radius, kind) {
  return svg(
    `g.path.${kind}`,
    { style: { color: colour } },
    bands.map((band) => svg("polygon", { points: pointList(band) })),
    dots.map(([cx, cy]) => svg("circle", { cx, cy, r: radius })),
  );
}

function drawnGoal([x, y], size) {
  return svg("g.pin", svg("path", { d: `M${x},${y}v${-2 * size}` }), goalMark([x, y - 3 * size], size));
}

/** Nearest first. A label is left out where it would cover a nearer one. */
function drawnObjects(objects, [width, height], fontSize) {
  const taken = [];
  return objects.map(({ box, category, distance_m }, index) => {
    const [left, top, right, bottom] = box.map((share, side) => share * (side % 2 ? height : width));
    const text = `${category} ${number(distance_m, 0, " m")}`;
    const length = 0.56 * fontSize * text.length;
    const [x, y] = [Math.max(2, Math.min(left, width - length)), Math.max(fontSize, top - 0.35 * fontSize)];
    const covers = ([x0, x1, y0]) => x < x1 && x + length > x0 && Math.abs(y - y0) < 1.1 * fontSize;
    const labelled = fontSize > 0 && index < NEAR_OBJECTS && !taken.some(covers);
    if (labelled) taken.push([x, x + length, y]);
    return svg(
      index < NEAR_OBJECTS ? "g.object" : "g.object.far",
      svg("rect", { x: left, y: top, width: right - left, height: bottom - top }, svg("title", text)),
      labelled && svg("text", { x, y, "font-size": fontSize }, text),
    );
  });
}

/** An upright image would not fit the window at full width. */
function largeShape({ size: [width, height] }) {
  return Math.max(width / height, 4 / 3);
}

function frameImage(episode, large) {
  const [width, height] = episode.size;
  const cropped = !large && width / height > CARD_SHAPE * 0.98;
  const unit = Math.max(cropped ? 0 : width, height * CARD_SHAPE) / 100;
  const radius = unit * (large ? 0.5 : 0.8);
  const objects = (episode.objects ?? []).slice(0, large ? Infinity : NEAR_OBJECTS);
  // The inner svg keeps the drawing off the bars beside the image.
  const drawing = svg(
    "svg",
    { width, height },
    drawnObjects(objects, episode.size, large ? 1.6 * unit : 0),
    episode.drawn_onward.map(([cx, cy]) => svg("circle.onward", { cx, cy, r: 0.55 * radius })),
    drawnPath(episode.drawn, "var(--truth)", radius, "truth"),
    episode.predictions.map(({ policy, drawn }) => drawnPath(drawn, policyColour(policy), radius, "predicted")),
    episode.drawn_goal && drawnGoal(episode.drawn_goal, 2 * radius),
  );
  const fit = { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: cropped && "xMidYMid slice" };
  return html(
    cropped ? "div.frame.cropped" : "div.frame",
    { style: { "aspect-ratio": large ? largeShape(episode) : CARD_SHAPE } },
    html("img", {
      loading: "lazy",
      src: episode.images.at(-1),
      alt: `The view at ${clock(episode.t)} in ${episode.source}`,
    }),
    svg("svg.overlay", { ...fit, "aria-hidden": true }, drawing),
    !large && insetMap(episode),
  );
}

function frameLegend(policies) {
  return legend([
    ["var(--truth)", "Walked path"],
    ...policies.map((index) => [policyColour(index), `Predicted by ${summary.policies[index].name}`]),
    ["var(--goal)", "Goal"],
    summary.totals.detected > 0 && ["var(--object)", "Objects"],
  ]);
}

function whereAndWhen({ city, t }) {
  return `${city === NO_CITY ? "" : `${city} · `}${clock(t)} in `;
}

/** `choices` go along to the episode's page, so that it can step through the same list. */
function episodeCard(episode, choices = {}) {
  const where = (field, wanted) => episode.predictions.find(({ policy }) => summary.policies[policy][field] === wanted);
  const mined = choices.order === "mined_error" ? episode.tail : null;
  const scored =
    mined ??
    where("error_facet", choices.order) ??
    where("key", choices.policy) ??
    episode.predictions[0] ??
    episode.tail;
  const whose = scored?.waypoints && html("i.swatch", { style: { background: policyColour(scored.policy) } });
  return html(
    "a.card",
    { href: address(`episode/${episode.id}`, choices) },
    frameImage(episode, false),
    html(
      "div.card-title",
      html("strong", actionLabel(episode.meta_action)),
      scored && html("span", whose, `ADE ${number(scored.ade, 2, " m")}`),
    ),
    html("small", { title: episode.source }, whereAndWhen(episode), episode.source),
  );
}

async function episodeCards(ids, choices) {
  const episodes = await Promise.all(ids.map((id) => load(`episodes/${id}`)));
  return html(
    "div.cards",
    episodes.map((episode) => episodeCard(episode, choices)),
  );
}

function spanImage({ image, verdict }) {
  return image
    ? html("img.thumbnail", { loading: "lazy", src: image, alt: words(verdict) })
    : html("span.thumbnail");
}
