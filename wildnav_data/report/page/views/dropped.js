// The footage that gave no episodes, by reason.
"use strict";

const PREVIEWED_SPANS = 4;

function droppedView(choices) {
  const { totals, reasons } = summary;
  const title = "Dropped footage";
  if (!totals.videos) return [heading(title), noEpisodes()];
  if (!reasons.length)
    return [heading(title), emptyState("Nothing was dropped", "Every second of every video was kept.")];
  const chosen = reasons.find(({ name }) => name === choices.reason);
  if (chosen) return reasonView(chosen);
  const dropped_s = totals.seconds - totals.kept_s;
  const lead = `${duration(dropped_s)} of ${duration(totals.seconds)}, or ${percent(dropped_s, totals.seconds)}.`;
  return [heading(title, `${lead} The images are blurred on purpose.`), reasons.map(reasonPanel)];
}

function reasonPanel({ name, meaning, advice, seconds, count, spans }) {
  const href = address("dropped", { reason: name });
  const about = html(
    "div",
    html("h2", link(href, words(name))),
    html(
      "p.amount",
      html("strong", duration(seconds)),
      ` ${percent(seconds, summary.totals.seconds)} of all footage, in `,
      link(href, counted(count, "span")),
    ),
    meaning && html("p", `${words(meaning)}.`),
    html("p.caption", withCode(advice)),
  );
  return html(
    "section.panel.reason",
    about,
    html(
      "div.cards.small",
      spans.slice(0, PREVIEWED_SPANS).map((span) => spanCard(span, false)),
    ),
  );
}

function reasonView({ name, meaning, advice, seconds, count, spans, query }) {
  const partial = spans.length < count;
  const shown = partial ? `The longest ${number(spans.length)} of ${counted(count, "span")}` : counted(count, "span");
  return [
    html("div.spread", link(address("dropped"), "← Dropped footage")),
    heading(words(name), meaning && withCode(`${words(meaning)}. ${advice}`)),
    html("p.count", html("strong", shown), ` · ${duration(seconds)} in all`),
    html(
      "div.cards.small",
      spans.map((span) => spanCard(span, true)),
    ),
    queryBox(`All ${number(count)} in DuckDB`, query, partial),
  ];
}

function spanCard(span, detailed) {
  return html(
    "a.card",
    { href: address(`video/${span.video_id}`, { span: span.index }) },
    spanImage(span),
    html(
      "div.card-title",
      html("strong", duration(span.end_s - span.start_s)),
      html("span", `at ${clock(span.start_s)}`),
    ),
    html("small", { title: span.source }, span.source),
    detailed && span.detail && html("p", span.detail),
  );
}
