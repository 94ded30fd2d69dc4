// Export, hold and erase.
import { link } from "../lib/address.js";
import { conversationPath } from "../lib/api.js";
import { Check, Dialog, FormDialog } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useState } from "../lib/preact.js";
import { useAction } from "../lib/tasks.js";
import { Button, Problem } from "../lib/widgets.js";
import { Hold, Release } from "./holds.js";
import { saveFile, Warning } from "./parts.js";

export function Custody({ may, onRedact, ...given }) {
  const { id, held, parent } = given.item;
  const isKept = held || Boolean(parent); // A thread is erased only with its conversation.
  const [Open, setOpen] = useState(null);
  const opening = (dialog) => () => setOpen(() => dialog);
  return html`
    <div class="row wrap">
      <${Button} icon="download" onClick=${opening(Export)}>${t("Export")}<//>
      ${
        may.seeReads &&
        html`
          <a class="button" href=${link({ view: "reads", conversation: parent ?? id })}>
            ${t("Who read this")}
          </a>
        `
      }
      ${
        may.administer &&
        html`
          <${Button} icon="lock" onClick=${opening(Hold)}>${t("Hold")}<//>
          ${
            held &&
            html`
              <${Button} onClick=${opening(Release)}>${t("Release hold")}<//>
            `
          }
          <${Button} kind="risky" disabled=${!onRedact} onClick=${() => onRedact()}>
            ${t("Redact")}
          <//>
          <${Button} icon="trash" kind="risky" disabled=${isKept} onClick=${opening(Erase)}>
            ${t("Erase")}
          <//>
        `
      }
      ${
        Open &&
        html`
          <${Open} ...${given} onClose=${opening(null)} />
        `
      }
    </div>
  `;
}

/** A script fetches each file: a link would save a refusal or half a file without a word. */
function Export({ api, item: { id, damage }, onClose }) {
  const save = useAction(async (name, path, query) => {
    const response = await api.open("GET", path, { query });
    const file = await response.blob().catch(() => {
      throw new Error(t("The export broke off, so nothing was saved. The record may be damaged."));
    });
    saveFile(damage ? `incomplete-${name}` : name, [file]);
  });
  const table = (name, format) => [
    `${name}.${format}`,
    "/api/export",
    { format, table: name, conversation: id, incomplete: Boolean(damage) },
  ];
  const choice = (label, file, disabled) => html`
    <${Button} disabled=${save.busy || disabled} onClick=${() => save.run(...file)}>${label}<//>
  `;
  const report = ["report.html", "/api/report", { conversation: id }];
  const bundle = ["bundle.zip", `${conversationPath(id)}/bundle`];
  return html`
    <${Dialog} title=${t("Export")} onClose=${onClose}>
      <div class="stack">
        ${
          damage &&
          html`
            <${Warning}>
              ${t("The record is damaged. A file holds only what can still be read, and a bundle cannot be made.")}
            <//>
          `
        }
        ${choice(t("Bundle that can be verified offline"), bundle, Boolean(damage))}
        ${choice(t("Report to read in a browser"), report, Boolean(damage))}
        ${choice(t("Events as JSON Lines"), table("events", "jsonl"))}
        ${choice(t("Messages as CSV"), table("messages", "csv"))}
        <${Problem} error=${save.error} />
        <div class="row end"><${Button} kind="primary" onClick=${onClose}>${t("Done")}<//></div>
      </div>
    <//>
  `;
}

const Erase = ({ api, item: { id }, onErased, onClose }) => html`
  <${FormDialog}
    title=${t("Erase this conversation?")}
    verb=${t("Erase")}
    kind="danger"
    onClose=${onClose}
    action=${() => api.call("DELETE", conversationPath(id)).then(onErased)}
  >
    <p>${t("Its events, messages and archives leave the log and every view.")}</p>
    <code>${id}</code>
    <${Check} label=${t("I understand that this cannot be undone")} required />
  <//>
`;
