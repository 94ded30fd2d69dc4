// A conversation's events, and the controls that choose one of them.
import { clock, number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { textOf } from "../lib/message.js";
import { html, useLayoutEffect, useRef } from "../lib/preact.js";
import { useLoad } from "../lib/tasks.js";
import { Button, IconButton, Loaded } from "../lib/widgets.js";
import { stamp } from "./parts.js";
import { gistOfMessage } from "./said.js";
import { purposeOf } from "./threads.js";

// A conversation may have millions of events, so only three such stretches are listed.
const STRETCH = 200;
const TONES = { "turn.completed": "good", "turn.cancelled": "warn", "turn.failed": "bad" };

export const turnLabel = (turn, when) =>
  [turn && t("Turn {number}", turn), stamp(when)].filter(Boolean).join(" · ");

export const Scrubber = ({ at, last, turns, onMove }) => html`
  <div class="row scrubber">
    <${IconButton}
      icon="left"
      label=${t("Previous event")}
      disabled=${at <= 1}
      onClick=${() => onMove(at - 1)}
    />
    <input
      type="range"
      min="1"
      max=${last}
      value=${at}
      aria-label=${t("Point in time")}
      onInput=${(event) => onMove(event.target.valueAsNumber)}
    />
    <${IconButton}
      icon="right"
      label=${t("Next event")}
      disabled=${at >= last}
      onClick=${() => onMove(at + 1)}
    />
    <output>${t("Event {at} of {last}", { at: number(at), last: number(last) })}</output>
    <${TurnField}
      at=${at}
      turns=${[...turns.values()]}
      onMove=${(to) => onMove(Math.min(to, last))}
    />
  </div>
`;

/** Shows the number of the turn that is in view, and goes to the end of one that is typed. */
function TurnField({ at, turns, onMove }) {
  const current = turns.findLast(({ version }) => version <= at)?.number ?? "";
  const choose = ({ target }) =>
    target.value && target.validity.valid && onMove((turns[target.value]?.version ?? Infinity) - 1);
  return (
    turns.length > 0 &&
    html`
      <label class="row turn">
        ${t("Turn")}
        <input type="number" min="1" max=${turns.length} value=${current} onChange=${choose} />
      </label>
    `
  );
}

/** `read(after, limit)` gives events. */
export function Timeline({ read, pieces, at, last, turns, onMove }) {
  const after = Math.max(0, Math.floor(at / STRETCH) - 1) * STRETCH;
  const limit = Math.min(3 * STRETCH, last - after);
  const events = useLoad(() => read(after, limit), [after]);
  const list = useRef();
  useLayoutEffect(() => reveal(list.current), [at, events.value]);
  const further = (label, to) => html`
    <${Button} kind="quiet more" onClick=${() => onMove(to)}>${label}<//>
  `;
  const entry = (run) => html`
    ${
      run[0].type === "turn.started" &&
      html`
        <small class="when">${turnLabel(turns.get(run[0].turn_id), run[0].time)}</small>
      `
    }
    <${Entry} key=${run[0].version} run=${run} pieces=${pieces} at=${at} onMove=${onMove} />
  `;
  return html`
    <section class="pane card" aria-label=${t("Timeline")}>
      <h3>${t("Timeline")}</h3>
      <div class="timeline" ref=${list}>
        ${after > 0 && further(t("Earlier events"), after)}
        <${Loaded} of=${events}>${(items) => runsOf(items).map(entry)}<//>
        ${after + limit < last && further(t("Later events"), after + limit + 1)}
      </div>
    </section>
  `;
}

function Entry({ run, pieces, at, onMove }) {
  const [first, final] = [run[0], run.at(-1)];
  const current = run.find(({ version }) => version === at);
  return html`
    <div class="entry ${TONES[first.type] ?? ""}" aria-current=${current ? "step" : null}>
      <button type="button" onClick=${() => onMove(final.version)}>
        <code>${first.type}${run.length > 1 && ` ×${run.length}`}</code>
        <time title=${stamp(first.time)}>${clock(first.time)}</time>
        <span class="clip muted">${run.map((each) => gistOf(each, pieces)).join("").slice(0, 120)}</span>
      </button>
      ${
        current &&
        html`
          <details>
            <summary>JSON</summary>
            <pre>${JSON.stringify(current, null, 2)}</pre>
          </details>
        `
      }
    </div>
  `;
}

/** Deltas that follow each other make one entry. */
function runsOf(events) {
  const runs = [];
  for (const event of events) {
    const run = runs.at(-1);
    if (event.type === "turn.delta" && run?.[0].type === event.type) run.push(event);
    else runs.push([event]);
  }
  return runs;
}

const gistOf = ({ type, data }, pieces) =>
  data.reason ??
  (data.message && gistOfMessage(data.message, pieces[data.id])) ??
  (data.answer && textOf(data.answer)) ??
  (type.startsWith("thread.") ? purposeOf(data) : null) ??
  data.text ??
  data.title ??
  data.comment ??
  data.model;

/** `scrollIntoView` would move the page too, from under the scrubber. */
function reveal(list) {
  const entry = list.querySelector("[aria-current]");
  if (!entry) return;
  const lowest = entry.offsetTop + entry.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(entry.offsetTop, Math.max(list.scrollTop, lowest));
}
