// The view and all its choices live in the address, #/VIEW/ID?NAME=VALUE, so Back and bookmarks work.
"use strict";

function address(path, choices = {}) {
  const given = Object.entries(choices).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return `#/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

function currentAddress() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [view, id] = path.split("/");
  return { path, view: view || "overview", id, choices: Object.fromEntries(new URLSearchParams(query)) };
}

/** The present address with some choices changed, and back on the first page unless one is given. */
function changedAddress(changes) {
  const { path, choices } = currentAddress();
  return address(path, { ...choices, page: null, ...changes });
}

function episodesAddress(filters) {
  return address("episodes", filters);
}
