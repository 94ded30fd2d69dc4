// A conversation's threads, each under the turn that started it.
import { link } from "../lib/address.js";
import { conversationPath } from "../lib/api.js";
import { number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { useLoad } from "../lib/tasks.js";
import { Loaded } from "../lib/widgets.js";
import { Said } from "./said.js";

const PURPOSES = {
  agent: "Sub-agent",
  alternative: "Another answer to the same question",
  side: "Side call",
  title: "Title",
};

// The ledger may have guessed these purposes, so such a thread may hold what a person typed.
const startsOpen = ({ purpose }) => Object.hasOwn(PURPOSES, purpose);

export const purposeOf = ({ purpose }) =>
  Object.hasOwn(PURPOSES, purpose) ? t(PURPOSES[purpose]) : purpose;

/** Oldest first. */
export async function threadsOf(api, id) {
  const threads = await api.all(`${conversationPath(id)}/threads`);
  return threads.sort((a, b) => new Date(a.created_at) - new Date(b.created_at));
}

/**
 * Where the threads of the conversation `id` stand among its `messages`: `after` the last message
 * of a turn, by its id, or `elsewhere` if they began on another branch. In the past, when `isNow`
 * is false, a thread appears once its turn has been answered.
 */
export function placed(threads, id, messages, isNow) {
  const [ends, after, elsewhere] = [new Map(), new Map(), []];
  let end;
  for (const message of messages.toReversed()) {
    if (!message.turn_id || message.turn_id !== end?.turn_id) end = message;
    ends.set(message.id, end);
  }
  ends.set(0, end ?? { id: 0 });
  for (const thread of threads.filter(({ source, parent }) => (source ?? parent) === id)) {
    const last = ends.get(thread.follows ?? 0);
    if (last && (isNow || (last.role === "assistant" && last.status !== "streaming")))
      after.set(last.id, [...(after.get(last.id) ?? []), thread]);
    else if (isNow) elsewhere.push(thread);
  }
  return { after, elsewhere };
}

/** `all` has every thread of the conversation, since one may begin in another. */
export const Threads = ({ threads = [], ...rest }) =>
  threads.map(
    (thread) => html`
      <${Thread} key=${thread.id} thread=${thread} ...${rest} />
    `,
  );

function Thread({ thread, ...rest }) {
  const [open, setOpen] = useState(startsOpen(thread));
  return html`
    <details class="side-thread" open=${open} ontoggle=${({ target }) => setOpen(target.open)}>
      <summary>
        <strong>${purposeOf(thread)}</strong>
        <span class="muted">${!open && thread.preview && ` · ${thread.preview}`}</span>
      </summary>
      ${
        open &&
        html`
          <${Inside} id=${thread.id} ...${rest} />
        `
      }
    </details>
  `;
}

/** Its questions and answers, with each run of steps between them folded. */
function Inside({ api, id, all }) {
  const path = `${conversationPath(id)}/replay`;
  const replay = useLoad(() => api.get(path, { attachments: "links" }), [id]);
  const box = useRef();
  const grown = () => void box.current.dispatchEvent(new Event("grown", { bubbles: true }));
  useLayoutEffect(grown, [replay.value]);
  function view({ messages, pieces = {} }) {
    const { after, elsewhere } = placed(all, id, messages, true);
    const said = (message) => html`
      <${Said} key=${message.id} api=${api} message=${message} pieces=${pieces[message.id]} />
    `;
    const run = ({ folded, members }) =>
      folded
        ? html`
            <details class="steps">
              <summary class="muted">
                ${t("Steps: {count}", { count: number(members.length) })}
              </summary>
              <div class="said-in">${members.map(said)}</div>
            </details>
          `
        : members.map(said);
    return html`
      ${runsOf(messages, (message) => isStep(message, pieces[message.id])).map(run)}
      <${Threads} api=${api} threads=${[...after.values(), elsewhere].flat()} all=${all} />
    `;
  }
  return html`
    <div class="said-in" ref=${box}>
      <${Loaded} of=${replay}>${view}<//>
      <a class="whole" href=${link({ view: "conversations", id })}>${t("Open this thread")}</a>
    </div>
  `;
}

function isStep({ role, status, tool_calls: calls }, pieces) {
  if (role === "user") return Boolean(pieces?.every(({ folded }) => folded));
  return role !== "assistant" || (status === "completed" && calls?.length > 0);
}

function runsOf(messages, isFolded) {
  const runs = [];
  for (const message of messages) {
    const folded = isFolded(message);
    if (runs.at(-1)?.folded !== folded) runs.push({ folded, members: [] });
    runs.at(-1).members.push(message);
  }
  return runs;
}
