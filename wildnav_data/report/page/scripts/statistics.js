// Every episode's value of every facet, so that any mix of filters is counted exactly, beyond the sample too.
"use strict";

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array };

let statisticsRequest;

function loadStatistics() {
  statisticsRequest ??= load("statistics").then(async ({ columns: packed, sample }) => {
    const unpacked = await Promise.all(packed.map(async (column) => [column.key, await unpack(column)]));
    return { columns: new Map(unpacked), sample };
  });
  return statisticsRequest;
}

async function unpack({ type, data }) {
  const text = atob(data);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ARRAYS[type](await new Response(stream).arrayBuffer());
}

/** Where an episode can have several values, its row holds a bit for each. Otherwise it holds its value's number. */
function hasValue(stats, facet, index) {
  const column = stats.columns.get(facet.key);
  if (!facet.several) return (row) => column[row] === index;
  const [width, byte, bit] = [Math.ceil(facet.values.length / 8), index >> 3, 128 >> (index & 7)];
  return (row) => (column[row * width + byte] & bit) !== 0;
}

/** The address's filters, as {key, title, label, sql, holds(row)}. A value that the report lacks matches nothing. */
function filtersOf(stats, choices) {
  const filters = summary.facets
    .filter(({ key }) => key in choices)
    .map((facet) => {
      const { key, title, values } = facet;
      const index = values.findIndex(({ id }) => id === choices[key]);
      if (index < 0) return { key, title, label: choices[key], sql: "false", holds: () => false };
      return { key, title, label: values[index].label, sql: values[index].sql, holds: hasValue(stats, facet, index) };
    });
  const [, start, end] = choices.time?.match(/^(\d+)\.\.(\d+)$/)?.map(Number) ?? [];
  if (end === undefined) return filters;
  const t = stats.columns.get("t");
  const [label, sql] = [`${clock(start)} to ${clock(end)}`, `t >= ${start} AND t < ${end}`];
  return [...filters, { key: "time", title: "Time", label, sql, holds: (row) => t[row] >= start && t[row] < end }];
}

function matchingRows(filters) {
  let rows = new Uint32Array(summary.totals.episodes);
  for (let row = 0; row < rows.length; row++) rows[row] = row;
  for (const { holds } of filters) {
    let kept = 0;
    for (let index = 0; index < rows.length; index++) if (holds(rows[index])) rows[kept++] = rows[index];
    rows = rows.subarray(0, kept);
  }
  return rows;
}

function countValues(stats, facet, rows) {
  if (rows.length === summary.totals.episodes) return facet.values.map(({ count }) => count);
  const column = stats.columns.get(facet.key);
  const counts = new Uint32Array(facet.values.length);
  const width = Math.ceil(counts.length / 8);
  for (let index = 0; index < rows.length; index++) {
    if (!facet.several) counts[column[rows[index]]]++;
    for (let byte = 0; facet.several && byte < width; byte++) {
      const bits = column[rows[index] * width + byte];
      for (let bit = 0; bits && bit < 8; bit++) if (bits & (128 >> bit)) counts[8 * byte + bit]++;
    }
  }
  return counts;
}

/** The sampled episodes that pass the filters, in the order that the address asks for. */
function matchingSample(stats, filters, orderKey) {
  const found = stats.sample.episodes.filter(({ row }) => filters.every(({ holds }) => holds(row)));
  const order = stats.sample.orders.findIndex(({ key }) => key === orderKey);
  return order < 0 ? found : found.sort((one, other) => one.places[order] - other.places[order]);
}

function episodesQuery(filters) {
  const { select, conditions } = summary.query;
  const all = [...conditions, ...filters.map(({ sql }) => sql)];
  return `${select}${all.length ? `\nWHERE ${all.join("\n  AND ")}` : ""};`;
}
