// One conversation, as an auditor reads it.
import { link } from "../lib/address.js";
import { conversationPath } from "../lib/api.js";
import { number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { useLoad } from "../lib/tasks.js";
import { Badge, CopyButton, Loaded, Problem } from "../lib/widgets.js";
import { Custody } from "./custody.js";
import { ConversationLink, stamp } from "./parts.js";
import { exactCost, Unpriced } from "./prices.js";
import { Receipt } from "./receipt.js";
import { Redact, Redacted } from "./redaction.js";
import { Replay } from "./replay.js";
import { Flags, nameOf, partsOf } from "./search.js";
import { Figures } from "./table.js";
import { threadsOf } from "./threads.js";
import { Scrubber, Timeline } from "./timeline.js";

const SETTLE_MS = 60;

export function Audit({ api, may, address }) {
  const found = useLoad(() => find(api, address.id), []);
  const [issued, setIssued] = useState(null);
  const receipt = issued ?? found.value?.receipt;
  if (receipt)
    return html`
      <${Receipt} receipt=${receipt} />
    `;
  return html`
    <${Loaded} of=${found}>
      ${({ item }) => html`
        <${Conversation}
          api=${api}
          may=${may}
          item=${item}
          at=${Number(address.at)}
          onChange=${found.reload}
          onErased=${setIssued}
        />
      `}
    <//>
  `;
}

/** The conversation's `item`, also if it is damaged, or else the `receipt` of its erasure. */
async function find(api, id) {
  const path = conversationPath(id);
  try {
    return { item: await api.get(path) };
  } catch (error) {
    if (error.status === 404 || error.status === 410) {
      const receipt = await api.get(`${path}/receipt`).catch((other) => {
        throw other.status === 404 ? error : other;
      });
      return { receipt };
    }
    if (error.status !== 409) throw error;
    const [listed] = (await api.get("/api/conversations", partsOf(id))).items;
    return { item: { id, ...partsOf(id), damage: error.message, ...listed } };
  }
}

function Conversation({ api, may, item: listed, at, ...handlers }) {
  const path = conversationPath(listed.id);
  const chain = useLoad(() => api.get(`${path}/verify`), [listed.version]);
  const item = { ...listed, damage: chain.value?.cause ?? listed.damage };
  const last = item.damage ? chain.value?.version : item.version;
  const [redacting, setRedacting] = useState(null);
  const [receipt, setReceipt] = useState(null);
  const onRedact = may.administer && !item.held && ((message) => setRedacting({ message }));
  const onRedacted = (issued) => {
    setReceipt(issued);
    handlers.onChange();
  };
  const facts = [item.user, item.project, item.created_at && stamp(item.created_at)];
  return html`
    <div class="row spread wrap">
      <div class="heading">
        <div class="row">
          <h2 class="clip">${nameOf(item)}</h2>
          <${Flags} item=${item} />
        </div>
        <div class="row facts">
          <p class="muted clip">${facts.filter(Boolean).join(" · ")}</p>
          <code class="clip">${item.id}</code>
          <${CopyButton} text=${item.id} label=${t("Copy the id")} />
        </div>
        ${
          item.parent &&
          html`
            <${ConversationLink} id=${item.parent}>${t("Open the conversation of this thread")}<//>
          `
        }
      </div>
      <${Custody} api=${api} may=${may} item=${item} onRedact=${onRedact} ...${handlers} />
    </div>
    <${Totals} api=${api} path=${path} item=${item} chain=${chain} />
    ${
      last > 0 &&
      html`
        <${History}
          key=${last}
          api=${api}
          item=${item}
          last=${last}
          wanted=${at}
          onRedact=${onRedact}
        />
      `
    }
    ${
      redacting &&
      html`
        <${Redact}
          api=${api}
          id=${item.id}
          ...${redacting}
          onRedacted=${onRedacted}
          onClose=${() => setRedacting(null)}
        />
      `
    }
    ${
      receipt &&
      !redacting &&
      html`
        <${Redacted} receipt=${receipt} onClose=${() => setReceipt(null)} />
      `
    }
  `;
}

function Totals({ api, path, item: { version, damage }, chain }) {
  const usage = useLoad(() => api.get(`${path}/usage`), [version]);
  const totals = usage.value?.totals;
  const verdict = html`
    <${Badge} tone=${damage ? "bad" : "good"}>${damage ? t("Broken") : t("Intact")}<//>
  `;
  const figures = [
    [t("Hash chain"), damage || chain.value ? verdict : number(null)],
    [t("Turns"), number(totals?.turns)],
    [t("Input tokens"), number(totals?.prompt_tokens)],
    [t("Output tokens"), number(totals?.completion_tokens)],
    [t("Cost"), exactCost(totals?.cost)],
  ];
  const values = { at: number(chain.value?.version), cause: damage };
  const message = t("The record is damaged, and can be read up to event {at}: {cause}", values);
  return html`
    <${Figures} of=${figures} />
    <${Unpriced} totals=${totals} />
    <${Problem} error=${damage && { message }} />
    <${Problem} error=${chain.error} retry=${chain.reload} />
    <${Problem} error=${usage.error} retry=${usage.reload} />
  `;
}

/** `wanted` is the event that the address names. */
function History({ api, item: { id, parent, damage }, last, wanted, onRedact }) {
  const path = conversationPath(id);
  const opening = Number.isInteger(wanted) && wanted > 0 ? Math.min(wanted, last) : last;
  const [at, setAt] = useState(opening);
  const [settled, setSettled] = useState(opening);
  const turns = useLoad(() => numberedTurns(api, path), []).value ?? new Map();
  const threads = useLoad(() => (damage ? Promise.resolve([]) : threadsOf(api, parent ?? id)), []);
  const fetchAt = (version) => api.get(`${path}/replay`, { at: version, attachments: "links" });
  const latest = useRef(); // The timeline needs it at any point, and a pane at the last one.
  const replayAt = (version) =>
    version === last
      ? (latest.current ??= fetchAt(last).catch((error) => {
          latest.current = null;
          throw error;
        }))
      : fetchAt(version);
  const pieces = useLoad(async () => damage || replayAt(last), []).value?.pieces ?? {};
  useEffect(() => setAt(opening), [opening]);
  // Dragging the scrubber must not ask for every event that it passes.
  useEffect(() => {
    if (at === settled) return undefined;
    const timer = setTimeout(() => {
      history.replaceState(null, "", link({ view: "conversations", id, at }));
      setSettled(at);
    }, SETTLE_MS);
    return () => clearTimeout(timer);
  }, [at]);
  const read = async (after, limit) =>
    damage
      ? (await readableEvents(api, id)).slice(after, after + limit)
      : (await api.get(`${path}/events`, { after, limit, attachments: "links" })).items;
  const place = { at, last, turns, onMove: setAt };
  return html`
    <${Scrubber} ...${place} />
    <${Problem} error=${threads.error} retry=${threads.reload} />
    <div class="panes">
      <${Timeline} key=${Boolean(damage)} read=${read} pieces=${pieces} ...${place} />
      ${
        !damage &&
        html`
          <${Replay}
            api=${api}
            path=${path}
            id=${id}
            at=${settled}
            last=${last}
            replayAt=${replayAt}
            eventAt=${async (version) => (await read(version - 1, 1))[0]}
            threads=${threads.value ?? []}
            moving=${at !== settled}
            turns=${turns}
            onRedact=${onRedact}
          />
        `
      }
    </div>
  `;
}

/** A damaged conversation is not replayed, but an export gives the events that are left. */
async function readableEvents(api, conversation) {
  const response = await api.open("GET", "/api/export", {
    query: { conversation, incomplete: true },
  });
  const lines = (await response.text()).split("\n");
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

/** The turns by id, each with its `number`. */
async function numberedTurns(api, path) {
  const turns = await api.all(`${path}/turns`);
  return new Map(turns.map((turn, index) => [turn.turn_id, { ...turn, number: index + 1 }]));
}
