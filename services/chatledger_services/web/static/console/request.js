// What the model saw: one recorded request.
import { number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { textOf } from "../lib/message.js";
import { html, useState } from "../lib/preact.js";
import { Badge, CopyButton } from "../lib/widgets.js";
import { Fold, isInstruction } from "./said.js";

const SOURCES = {
  sent: "Sent by the ledger",
  declared: "Declared by the caller",
  handed_over: "Handed to the caller",
};
const RASTER = /^data:image\/(png|jpeg|gif|webp|avif);base64,/i;
const LONG = 500;
const LOOKED_AHEAD = 4; // A summary's call may lie between a question and its request.

/** The request to show beside a replay, with its images. A question's own comes after it. */
export async function requestFor(api, path, { version, messages, request }) {
  const after = async (cursor, limit) =>
    (await api.get(`${path}/prompts`, { cursor, limit })).items;
  const { role, turn_id: turn } = messages.at(-1) ?? {};
  const isOwn = request?.version === version;
  if (!isOwn && ["user", "tool"].includes(role) && turn && turn !== request?.turn_id)
    return (await after(version, LOOKED_AHEAD)).find((each) => each.turn_id === turn);
  const hasReferences = request && JSON.stringify(request.body).includes("chatledger-attachment:");
  return hasReferences ? (await after(request.version - 1, 1))[0] : request;
}

export function Request({ request, turns }) {
  if (!request)
    return html`
      <p class="pane-body muted">${t("No request to a model yet.")}</p>
    `;
  const { input = [], messages = itemsOf(input), ...params } = request.body;
  const turn = turns.get(request.turn_id);
  const labels = [
    t(SOURCES[request.source]),
    turn && t("Turn {number}", turn),
    t("Event {at}", { at: number(request.version) }),
    request.purpose,
    request.redacted && t("Redacted"),
  ];
  return html`
    <div class="pane-body request" tabindex="0">
      <div class="row wrap">
        <${Badge} tone=${request.verified ? "good" : "warn"}>
          ${request.verified ? t("Matches its hash") : t("Not verified")}
        <//>
        ${labels.filter(Boolean).map(
          (label) => html`
            <${Badge}>${label}<//>
          `,
        )}
      </div>
      ${messages.map(
        (message) => html`
          <${Sent} message=${message} />
        `,
      )}
      <${Json} title=${[t("Parameters"), params.model].filter(Boolean).join(" · ")} of=${params} />
      <${Json} title=${t("Raw request")} of=${request.body} />
    </div>
  `;
}

/** It is written out only once it is opened, since a request may hold megabytes. */
function Json({ title, of }) {
  const [open, setOpen] = useState(false);
  const text = open && JSON.stringify(of, null, 2);
  return html`
    <details ontoggle=${({ target }) => setOpen(target.open)}>
      <summary>${title}</summary>
      ${
        open &&
        html`
          <${CopyButton} text=${text} />
          <pre>${text}</pre>
        `
      }
    </details>
  `;
}

/** The `input` of a Responses request. An item that is no message stands under its type. */
function itemsOf(input) {
  if (typeof input === "string") return [{ role: "user", content: input }];
  return input.map((item) => ({ role: item.type, ...item }));
}

function Sent({ message: { role, content, ...rest } }) {
  const parts = Array.isArray(content) ? content : [{ text: textOf({ content }) }];
  const fields = JSON.stringify(rest, null, 2);
  return html`
    <div class="sent">
      <code>${role}</code>
      ${parts.map((part) =>
        isInstruction({ role }) && part?.text?.length > LONG
          ? html`
              <${Fold} caption=${t("Instructions")} text=${part.text} />
            `
          : Part(part),
      )}
      ${
        fields.length > LONG || rest.type === "message"
          ? html`
              <${Json} title=${rest.type ?? Object.keys(rest).join(", ")} of=${rest} />
            `
          : fields !== "{}" &&
            html`
              <pre>${fields}</pre>
            `
      }
    </div>
  `;
}

/** Text, an image that the request itself holds, or else the part's JSON. Nothing is fetched. */
function Part(part) {
  if (typeof part?.text === "string")
    return html`
      <p class="plain" dir="auto">${part.text}</p>
    `;
  const { image_url: image, source } = part ?? {};
  const url = source ? `data:${source.media_type};base64,${source.data}` : (image?.url ?? image);
  return RASTER.test(url)
    ? html`
        <img src=${url} alt=${t("An image in the request")} />
      `
    : html`
        <${Json} title=${String(part?.type)} of=${part} />
      `;
}
