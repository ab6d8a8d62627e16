// Rarity against error, the cluster map, and the enrichment bubbles.
"use strict";

const CLUSTER_COLOURS = ["#12a38d", "#e0663f", "#4f8ae8", "#c45fc0", "#c9a019", "#7c6be0", "#6ba53a", "#e2557f"];
const ENRICHMENT_SCALE = [0.25, 0.5, 1, 2, 4];

function rarityGrid({ cells, rarity: key, rare_from, hard_ade_from }) {
  const [across, up] = [facetOf(key), facetOf("mined_error")];
  const most = largest(cells.map(({ count }) => count));
  const cell = ({ x, y, count, hard }) => {
    const [rarity, error] = [across.values[x], up.values[y]];
    const style = {
      "grid-area": `${up.values.length - y} / ${x + 1}`,
      color: hard > count / 2 ? "var(--hard)" : "var(--accent)",
      "--strength": 0.22 + (0.78 * Math.log(count)) / Math.log(Math.max(most, 2)),
    };
    const title = `Rarity ${rarity.label}, ADE ${error.label}: ${counted(count, "episode")}, ${number(hard)} hard`;
    // Hundreds of stops would trap the keyboard. The four counts below lead to the same episodes.
    return html("a", {
      href: episodesAddress({ [key]: rarity.id, mined_error: error.id }),
      title,
      style,
      tabindex: -1,
    });
  };
  const threshold = (kind, side, value, { edges }, text) => {
    const share = (value - edges[0]) / (edges.at(-1) - edges[0]);
    return (
      value !== null &&
      share >= 0 &&
      share <= 1 &&
      html(`div.threshold.${kind}`, { style: { [side]: cssShare(share, 1) } }, html("span", text))
    );
  };
  const grid = html(
    "div.density",
    { style: { "grid-template": `repeat(${up.values.length}, 1fr) / repeat(${across.values.length}, 1fr)` } },
    cells.map(cell),
    threshold("upright", "left", rare_from, across, "rare"),
    threshold("level", "bottom", hard_ade_from, up, "hard by ADE"),
  );
  return html("div.chart", html("div.y-title", "Error (ADE, m)"), yTicks(edgeTicks(up)), grid, xAxis(across));
}

/** The largest clusters have their own colours and labels. Beyond those, nobody could tell colours apart. */
function clusterColour(cluster) {
  return cluster < 0 ? "var(--neutral)" : (CLUSTER_COLOURS[cluster] ?? "var(--muted)");
}

function clusterMap({ map }) {
  const [width, height, margin] = [540, 430, 26];
  const place = ([x, y]) => [margin + x * (width - 2 * margin), height - margin - y * (height - 2 * margin)];
  const dotSize = map.reduce((sum, { points }) => sum + points.length, 0) > 2000 ? 4 : 7;
  const linked = (cluster, mark, attributes) => {
    const { label, count } = facetValue("cluster", String(cluster)) ?? facetValue("set", "hard");
    const href = episodesAddress(facetOf("cluster").values.length ? { cluster } : { set: "hard" });
    const title = svg("title", `${label} (${counted(count, "episode")})`);
    return svg("a", { href, style: { color: clusterColour(cluster) }, ...attributes }, title, mark);
  };
  const cloud = ({ cluster, points }) => {
    const d = points.map((point) => `M${pointList([place(point)])}h0`).join("");
    return linked(cluster, svg("path.cloud", { d, "stroke-width": dotSize }), { tabindex: -1 });
  };
  const label = ({ cluster, middle }) => {
    const [x, y] = place(middle);
    return cluster in CLUSTER_COLOURS && linked(cluster, svg("text.cluster", { x, y: y - 10 }, `C${cluster}`));
  };
  return svg(
    "svg.map",
    { viewBox: `0 0 ${width} ${height}`, "aria-label": "The cluster map" },
    map.map(cloud),
    map.map(label),
  );
}

function enrichmentColour(enrichment) {
  const strength = Math.min(1, Math.abs(Math.log2(enrichment)) / 2);
  return `color-mix(in oklab, var(${enrichment > 1 ? "--hard" : "--goal"}) ${100 * strength}%, var(--neutral))`;
}

function enrichmentLegend() {
  return legend(ENRICHMENT_SCALE.map((value) => [enrichmentColour(value), `×${value}`]));
}

function enrichmentBubbles({ clusters, enrichment }) {
  const found = new Map(enrichment.map((row) => [`${row.cluster} ${row.cause}`, row]));
  const most = largest(enrichment.map(({ support }) => support));
  const bubble =
    (cause) =>
    ({ cluster }) => {
      const row = found.get(`${cluster} ${cause.id}`);
      if (!row?.support) return null;
      const title =
        `${cause.label} in C${cluster}: ${counted(row.support, "event")}, ` +
        `${number(row.enrichment, 1)} times the usual share (q = ${row.q_value.toPrecision(2)})`;
      const style = {
        width: `${Math.max(7, 34 * Math.sqrt(row.support / most))}px`,
        background: enrichmentColour(row.enrichment),
      };
      const href = episodesAddress({ set: "cluster_events", cluster, cause: cause.id });
      return html(
        "a.bubble",
        { href, title, "aria-label": title },
        html("span", html(row.is_enriched ? "i.enriched" : "i", { style })),
        number(row.support),
      );
    };
  const causes = facetOf("cause").values.filter(({ id }) =>
    enrichment.some(({ cause, support }) => cause === id && support),
  );
  const tableColumns = [
    ["Cluster", clusterName, "wide"],
    ...causes.map((cause) => [cause.label, bubble(cause), "bubbles"]),
  ];
  return shortened(clusters, 8, (shown) => table(tableColumns, shown));
}

function clusterName({ cluster, name }) {
  const mark = html("i.swatch", { style: { background: clusterColour(cluster) } });
  return link(episodesAddress({ cluster }), mark, html("strong", `C${cluster} `), name);
}
