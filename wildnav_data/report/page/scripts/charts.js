// Bars, histograms and timelines. They are HTML, so their text keeps its size in any window, and every mark is a link.
"use strict";

const KEPT = "kept";
const KEPT_AND_DROPPED = [
  ["var(--accent)", "Kept"],
  ["var(--dropped)", "Dropped"],
];

function cssShare(part, whole) {
  return `${whole > 0 ? (100 * part) / whole : 0}%`;
}

/** Rows are {label, parts: [[amount, CSS colour]], value, note, href, image}. */
function bars(rows, few = 10) {
  const most = largest(rows.map(({ parts }) => parts.reduce((sum, [amount]) => sum + amount, 0)));
  const fill = ([amount, colour]) =>
    amount > 0 && html("i", { style: { width: cssShare(amount, most), background: colour } });
  const bar = ({ label, parts, value, note, href, image }) =>
    html(
      href ? "a.bar" : "div.bar",
      { href },
      html("span.name", { title: label }, image, html("span", label)),
      html("span.track", parts.map(fill)),
      html("span.value", value),
      html("span.note", note),
    );
  return shortened(rows, few, (shown) => html("div.bars", shown.map(bar)));
}

function facetBars(key, few) {
  const row = ({ id, label, count }) => ({
    label,
    parts: [[count, "var(--accent)"]],
    value: number(count),
    note: percent(count, summary.totals.episodes),
    href: count > 0 && episodesAddress({ [key]: id }),
  });
  return bars(facetOf(key).values.map(row), few);
}

/** The numbers at some of a binned facet's edges, as [share of the axis, text]. */
function edgeTicks({ edges }, most = 7) {
  const step = edges[1] - edges[0];
  const every = Math.round(roundStep((step * edges.length) / most) / step) || 1;
  const marked = edges.map((edge, index) => [index / (edges.length - 1), edge]);
  return marked
    .filter(([, edge]) => Math.round(edge / step) % every === 0)
    .map(([at, edge]) => [at, `${edge}`.replace("-", "−")]);
}

function xAxis(facet) {
  const tick = ([at, text]) => html("span", { style: { left: cssShare(at, 1) } }, text);
  return [html("div.x-ticks", { "aria-hidden": true }, edgeTicks(facet).map(tick)), html("div.x-title", facet.axis)];
}

function yTicks(ticks) {
  const tick = ([at, text]) => html("span", { style: { bottom: cssShare(at, 1) } }, text);
  return html("div.y-ticks", { "aria-hidden": true }, ticks.map(tick));
}

function histogram(key, colour = "var(--accent)") {
  const facet = facetOf(key);
  const most = Math.max(1, largest(facet.values.map(({ count }) => count)));
  const step = Math.max(1, roundStep(most / 4));
  const lines = Math.ceil(most / step);
  const column = ({ id, label, count }) => {
    const title = `${label}: ${counted(count, "episode")}`;
    const fill = html("i", { style: { height: cssShare(count, lines * step), background: colour } });
    return count ? html("a", { href: episodesAddress({ [key]: id }), title, "aria-label": title }, fill) : html("span");
  };
  const short = (value) => value.toLocaleString("en-US", { notation: "compact" });
  const ticks = Array.from({ length: lines + 1 }, (_, line) => [line / lines, short(line * step)]);
  const plot = html("div.histogram", { style: { "--lines": lines } }, facet.values.map(column));
  return html("div.chart", html("div.y-title", "Episodes"), yTicks(ticks), plot, xAxis(facet));
}

/** A kept span leads to its episodes, and a dropped one to its line in the video's table of spans. */
function spanAddress(video, span, index) {
  if (span.verdict !== KEPT) return address(`video/${video.id}`, { span: index });
  return (
    span.episodes > 0 &&
    episodesAddress({ video: video.id, time: `${Math.ceil(span.start_s)}..${Math.ceil(span.end_s)}` })
  );
}

/** The table of spans below it has the same links, so the keyboard skips these. */
function timeline(video) {
  const mark = (span, index) =>
    html(span.verdict === KEPT ? "a.kept" : "a.dropped", {
      href: spanAddress(video, span, index),
      tabindex: -1,
      title: `${clock(span.start_s)} to ${clock(span.end_s)}: ${words(span.verdict)}`,
      style: { left: cssShare(span.start_s, video.seconds), width: cssShare(span.end_s - span.start_s, video.seconds) },
    });
  return html("div.timeline", { "aria-hidden": true }, video.spans.map(mark));
}

/** A mean with its confidence interval, on a scale from 0 to `most`. */
function intervalBar(value, interval, most, colour) {
  const [low, high] = interval ?? [];
  const whisker = interval && html("b", { style: { left: cssShare(low, most), width: cssShare(high - low, most) } });
  return html(
    "span.track.interval",
    html("i", { style: { width: cssShare(value, most), background: colour } }),
    whisker,
  );
}
