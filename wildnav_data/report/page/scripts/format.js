// Numbers and names as people read them.
"use strict";

const MISSING = "–";

function number(value, decimals = 0, unit = "") {
  if (value === null || value === undefined) return MISSING;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: "negative" };
  return value.toLocaleString("en-US", digits).replace("-", "−") + unit;
}

function counted(value, noun, plural = `${noun}s`) {
  return `${number(value)} ${value === 1 ? noun : plural}`;
}

/** Never rounds some to none, nor most to all. */
function percent(part, whole = 1) {
  if (part === null || !whole) return MISSING;
  const share = (100 * part) / whole;
  if (share > 0 && share < 0.1) return "<0.1%";
  if (share > 99.9 && share < 99.9999) return ">99.9%";
  return number(share, (share > 0 && share < 9.95) || (share > 99 && share <= 99.9) ? 1 : 0, "%");
}

/** In the unit that suits `most`, so that the figures of one chart compare. */
function duration(seconds, most = seconds) {
  const [unitS, unit] = most >= 3600 ? [3600, " h"] : most >= 120 ? [60, " min"] : [1, " s"];
  const value = seconds / unitS;
  if (value > 0 && value < 0.05) return `<0.1${unit}`;
  return number(value, value > 0 && value < (unitS > 1 ? 100 : 10) ? 1 : 0, unit);
}

/** A time in a video, as a player shows it. */
function clock(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const padded = (value) => String(value).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}`;
}

/** For the product's own names, such as sharp_left_keep. Users' names are shown as they are. */
function words(name) {
  return name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
}

function largest(values) {
  return values.reduce((most, value) => Math.max(most, value), -Infinity);
}

function smallest(values) {
  return -largest(values.map((value) => -value));
}

/** The least of 1, 2 and 5 times a power of ten that is at least `value`. */
function roundStep(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= value);
}
