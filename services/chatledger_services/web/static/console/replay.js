// What the user saw, beside what the model saw, at one point of a conversation.
import { t } from "../lib/i18n.js";
import { Message } from "../lib/message.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { useLoad } from "../lib/tasks.js";
import { Badge, Button, IconButton, Loaded, Problem } from "../lib/widgets.js";
import { Request, requestFor } from "./request.js";
import { Said } from "./said.js";
import { placed, Threads } from "./threads.js";
import { turnLabel } from "./timeline.js";

const SHOWN_AT_ONCE = 100;

/** `replayAt(version)` gives a replay, and `eventAt(version)` an event. */
export function Replay({ api, path, at, moving, turns, replayAt, eventAt, ...rest }) {
  const replay = useLoad(async () => {
    const [then, event] = await Promise.all([replayAt(at), eventAt(at)]);
    // Damage further on must not hide the messages that can be read.
    const request = await requestFor(api, path, then).catch((error) => ({ error }));
    return { ...then, request, event };
  }, [at]);
  const pane = (title, view) => html`
    <section class="pane card" aria-label=${title} aria-busy=${moving || Boolean(replay.loading)}>
      <h3>${title}</h3>
      <${Loaded} of=${replay}>${view}<//>
    </section>
  `;
  return html`
    ${pane(
      t("What the user saw"),
      (then) => html`
        <${UserView} api=${api} turns=${turns} ...${then} ...${rest} />
      `,
    )}
    ${pane(t("What the model saw"), ({ request }) =>
      request?.error
        ? html`
            <${Problem} error=${request.error} retry=${replay.reload} />
          `
        : html`
            <${Request} request=${request} turns=${turns} />
          `,
    )}
  `;
}

function UserView({ api, id, version, last, messages, pieces = {}, event, ...rest }) {
  const { turns, threads, onRedact } = rest;
  const [most, setMost] = useState(SHOWN_AT_ONCE);
  const box = useRef();
  // Threads load later. The end stays in view until the reader takes over.
  const follows = useRef();
  const keepEnd = () => follows.current && (box.current.scrollTop = box.current.scrollHeight);
  const release = () => void (follows.current = false);
  const reading = { onWheel: release, onPointerDown: release, onKeyDown: release };
  useLayoutEffect(() => {
    follows.current = true;
    keepEnd();
  }, [messages, turns.size, threads.length]);
  const { after, elsewhere } = placed(threads, id, messages, version === last);
  const beside = (some) => html`
    <${Threads} api=${api} threads=${some} all=${threads} />
  `;
  const beginsTurn = (message, before) =>
    message.turn_id ? message.turn_id !== before?.turn_id : message.role === "user";
  const shown = (message, index, all) => html`
    ${
      beginsTurn(message, all[index - 1]) &&
      message.role !== "tool" &&
      html`
        <small class="when">${turnLabel(turns.get(message.turn_id), message.created_at)}</small>
      `
    }
    <${Said} key=${message.id} api=${api} message=${message} pieces=${pieces[message.id]}>
      <${Rating} ...${message.feedback} />
      ${
        onRedact &&
        html`
          <${IconButton}
            icon="trash"
            label=${t("Redact this message")}
            onClick=${() => onRedact(message)}
          />
        `
      }
    <//>
    ${beside(after.get(message.id))}
  `;
  return html`
    <div class="pane-body" tabindex="0" ref=${box} ongrown=${keepEnd} ...${reading}>
      ${
        messages.length > most &&
        html`
          <${Button} kind="quiet more" onClick=${() => setMost(most + SHOWN_AT_ONCE)}>
            ${t("Earlier messages")}
          <//>
        `
      }
      ${
        messages.length
          ? messages.slice(-most).map(shown)
          : html`
              <p class="muted">${t("No messages yet.")}</p>
            `
      }
      ${beside(after.get(0))}
      ${
        elsewhere.length > 0 &&
        html`
          <small class="when">${t("Threads of other branches")}</small>
          ${beside(elsewhere)}
        `
      }
      <${SideCall} event=${event} />
    </div>
  `;
}

/** Release 0.2.0 stored a side call as events of its conversation, and not as messages. */
function SideCall({ event: { type, data } = {} }) {
  const isAsked = type === "model.requested" && data.call;
  return (
    (isAsked || type === "side.ended") &&
    html`
      <aside class="side-thread" aria-label=${t("Side call")}>
        <strong>${t("Side call")}</strong>
        ${
          isAsked
            ? html`
                <p class="muted">${t("Its question is under “What the model saw”.")}</p>
              `
            : html`
                <${Message} message=${{ ...data.answer, status: data.status }} />
              `
        }
      </aside>
    `
  );
}

const Rating = ({ rating, comment }) => html`
  ${
    rating > 0 &&
    html`
      <${Badge} tone="good">${t("Good answer")}<//>
    `
  }
  ${
    rating < 0 &&
    html`
      <${Badge} tone="bad">${t("Bad answer")}<//>
    `
  }
  ${
    comment &&
    html`
      <q class="muted">${comment}</q>
    `
  }
`;
