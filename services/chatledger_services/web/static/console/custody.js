// Export, hold and erase.
import { conversationPath, queryString } from "../lib/api.js";
import { Check, Dialog, Field, FormDialog } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useState } from "../lib/preact.js";
import { Button } from "../lib/widgets.js";

export function Custody({ api, may, item, onChange, onErased }) {
  const [Open, setOpen] = useState(null);
  const opening = (dialog) => () => setOpen(() => dialog);
  return html`
    <div class="row wrap">
      <${Button} icon="download" onClick=${opening(Export)}>${t("Export")}<//>
      ${
        may.administer &&
        html`
          <${Button} icon="lock" onClick=${opening(item.held ? Release : Hold)}>
            ${item.held ? t("Release hold") : t("Hold")}
          <//>
        `
      }
      ${
        may.administer &&
        html`
          <${Button} icon="trash" kind="risky" disabled=${item.held} onClick=${opening(Erase)}>
            ${t("Erase")}
          <//>
        `
      }
      ${
        Open &&
        html`
          <${Open}
            api=${api}
            id=${item.id}
            path=${conversationPath(item.id)}
            onChange=${onChange}
            onErased=${onErased}
            onClose=${opening(null)}
          />
        `
      }
    </div>
  `;
}

function Export({ id, path, onClose }) {
  const table = (format, name) =>
    `/api/export${queryString({ format, table: name, conversation: id })}`;
  return html`
    <${Dialog} title=${t("Export")} onClose=${onClose}>
      <div class="stack">
        <a class="button" download="" href=${`${path}/bundle`}>
          ${t("Bundle that can be verified offline")}
        </a>
        <a class="button" download="" href=${table("jsonl", "events")}>
          ${t("Events as JSON Lines")}
        </a>
        <a class="button" download="" href=${table("csv", "messages")}>${t("Messages as CSV")}</a>
        <div class="row end"><${Button} kind="primary" onClick=${onClose}>${t("Done")}<//></div>
      </div>
    <//>
  `;
}

const Hold = ({ api, path, onChange, onClose }) => html`
  <${FormDialog}
    title=${t("Hold")}
    verb=${t("Hold")}
    onClose=${onClose}
    action=${({ reason }) => api.call("PUT", `${path}/hold`, reason ? { reason } : {}).then(onChange)}
  >
    <p>${t("A conversation on hold cannot be erased, by anyone or by retention.")}</p>
    <${Field} label=${t("Reason")} name="reason" />
  <//>
`;

const Release = ({ api, path, onChange, onClose }) => html`
  <${FormDialog}
    title=${t("Release hold")}
    verb=${t("Release hold")}
    onClose=${onClose}
    action=${() => api.call("DELETE", `${path}/hold`).then(onChange)}
  >
    <p>${t("The conversation can then be erased, and retention applies to it again.")}</p>
  <//>
`;

const Erase = ({ api, id, path, onErased, onClose }) => html`
  <${FormDialog}
    title=${t("Erase this conversation?")}
    verb=${t("Erase")}
    kind="danger"
    onClose=${onClose}
    action=${() => api.call("DELETE", path).then(onErased)}
  >
    <p>${t("Its events, messages and archives leave the log and every view.")}</p>
    <code>${id}</code>
    <${Check} label=${t("I understand that this cannot be undone")} required />
  <//>
`;
