import { time } from "../lib/format.js";
import { Check, Dialog, Field, FormDialog } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useState } from "../lib/preact.js";
import { usePages } from "../lib/tasks.js";
import { Badge, Button, CopyButton, Empty, Loaded, More } from "../lib/widgets.js";
import { unknownProjects } from "./scope.js";
import { Table } from "./table.js";

const ROLES = {
  producer: "Sends turns and messages",
  auditor: "Reads conversations, and changes nothing",
  analyst: "Reads usage, exports and the feed",
  usage: "Reads usage, and no text",
  admin: "Does everything, erasure and keys included",
};

export function Keys({ api, may }) {
  const keys = usePages(api, "/api/keys", {});
  const [creating, setCreating] = useState(false);
  const [created, setCreated] = useState(null);
  const [revoking, setRevoking] = useState(null);
  const create = (body) => api.call("POST", "/api/keys", body).then(setCreated).then(keys.reload);
  const revoke = () =>
    api.call("DELETE", `/api/keys/${encodeURIComponent(revoking.id)}`).then(keys.reload);
  const columns = [
    [
      t("Name"),
      (key) => html`
        <strong>${key.name}</strong>
        <small><code>${key.id}</code></small>
      `,
    ],
    [
      t("Roles"),
      (key) => html`
        <div class="row wrap">
          ${key.roles.map(
            (role) => html`
              <${Badge}>${role}<//>
            `,
          )}
        </div>
      `,
    ],
    [t("Projects"), (key) => key.projects?.join(", ") ?? t("All projects")],
    [t("User"), (key) => key.user ?? t("All users")],
    [t("Created"), (key) => time(key.created_at)],
    [t("Last used"), (key) => (key.last_used_at ? time(key.last_used_at) : t("No use recorded"))],
    [
      t("Actions"),
      (key) => html`
        <${Button} kind="risky" onClick=${() => setRevoking(key)}>${t("Revoke")}<//>
      `,
    ],
  ];
  return html`
    <div class="row spread wrap">
      <p class="muted">${t("Keys let your services call the API.")}</p>
      <${Button} icon="plus" kind="primary" onClick=${() => setCreating(true)}>${t("New key")}<//>
    </div>
    <${Loaded} of=${keys}>
      ${({ items }) =>
        items.length
          ? html`
              <${Table} columns=${columns} items=${items} />
              <${More} of=${keys} />
            `
          : html`
              <${Empty} icon="key" title=${t("No keys yet")}>
                ${t("Give each service its own, with only the roles it needs.")}
              <//>
            `}
    <//>
    ${
      creating &&
      html`
        <${NewKey} api=${api} may=${may} create=${create} onClose=${() => setCreating(false)} />
      `
    }
    ${
      created &&
      !creating &&
      html`
        <${Secret} secret=${created.key} onClose=${() => setCreated(null)} />
      `
    }
    ${
      revoking &&
      html`
        <${FormDialog}
          title=${t("Revoke this key?")}
          verb=${t("Revoke")}
          kind="danger"
          action=${revoke}
          onClose=${() => setRevoking(null)}
        >
          <p>${t("Whatever uses “{name}” will be refused from now on.", revoking)}</p>
          <code>${revoking.id}</code>
        <//>
      `
    }
  `;
}

function NewKey({ api, may, create, onClose }) {
  const [doubted, setDoubted] = useState(null);
  async function action({ name, projects, user }, data) {
    const named = projects.match(/[^\s,，]+/g);
    const names = named && (await unknownProjects(api, named)).join(", ");
    if (names && names !== doubted) {
      setDoubted(names);
      throw new Error(
        t("There is no project named {names} yet. Check the spelling, or press Create again.", {
          names,
        }),
      );
    }
    const roles = data.getAll("roles");
    await create({ name, roles, projects: named ?? may.projects, user: user.trim() || null });
  }
  return html`
    <${FormDialog} title=${t("New key")} verb=${t("Create")} action=${action} onClose=${onClose}>
      <${Field} label=${t("Name")} name="name" autocomplete="off" required />
      <fieldset class="stack">
        <legend>${t("Roles")}</legend>
        ${Object.entries(ROLES).map(
          ([role, hint]) => html`
            <${Check} name="roles" value=${role} label=${role} hint=${t(hint)} />
          `,
        )}
      </fieldset>
      <${Field}
        label=${t("Projects")}
        name="projects"
        hint=${t("Separated by commas. Leave empty for all.")}
      />
      <${Field}
        label=${t("User")}
        name="user"
        autocomplete="off"
        hint=${t("Makes a producer's key one person's. It then reaches nobody else.")}
      />
    <//>
  `;
}

const Secret = ({ secret, onClose }) => html`
  <${Dialog} title=${t("Copy the key now")} onClose=${onClose}>
    <div class="stack">
      <p>${t("Only its hash is stored, so it cannot be shown again.")}</p>
      <div class="row secret">
        <code>${secret}</code>
        <${CopyButton} text=${secret} />
      </div>
      <div class="row end"><${Button} kind="primary" onClick=${onClose}>${t("Done")}<//></div>
    </div>
  <//>
`;
