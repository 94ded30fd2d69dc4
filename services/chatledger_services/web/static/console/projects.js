import { go, link } from "../lib/address.js";
import { projectPath } from "../lib/api.js";
import { Field, FormDialog } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useState } from "../lib/preact.js";
import { useLoad } from "../lib/tasks.js";
import { Avatar, Themed } from "../lib/theme.js";
import { Button, Empty, Loaded } from "../lib/widgets.js";
import { Table } from "./table.js";

export const ChatLink = ({ name }) => html`
  <a class="button" href=${`/chat/${encodeURIComponent(name)}`} target="_blank">
    ${t("Open chat")}
  </a>
`;

export function Projects({ api, may, session }) {
  const projects = useLoad(() => api.all("/api/projects"), []);
  const [creating, setCreating] = useState(false);
  const heading = ({ name, title, theme }) => html`
    <div class="row">
      <${Themed} theme=${{ accent: theme.accent }}><${Avatar} theme=${theme} /><//>
      <a class="clip" href=${link({ view: "projects", id: name })}>${title || name}</a>
    </div>
  `;
  const columns = [
    [t("Project"), heading],
    [
      t("Name"),
      ({ name }) => html`
        <code>${name}</code>
      `,
    ],
    [t("Model"), ({ model }) => model ?? t("Default")],
    [t("Open to"), ({ anonymous }) => (anonymous ? t("Everyone") : t("Accounts"))],
    [
      t("Actions"),
      ({ name }) => html`
        <${ChatLink} name=${name} />
      `,
    ],
  ];
  return html`
    <div class="row spread wrap">
      <p class="muted">
        ${t("A project is one assistant: its prompt, model, memory and chat page.")}
      </p>
      ${
        may.administer &&
        html`
          <${Button} icon="plus" kind="primary" onClick=${() => setCreating(true)}>
            ${t("New project")}
          <//>
        `
      }
    </div>
    <${Loaded} of=${projects}>
      ${(items) =>
        items.length
          ? html`
              <${Table} columns=${columns} items=${items} />
            `
          : html`
              <${Empty} icon="folder" title=${t("No projects yet")}>
                ${t("Create one to give an assistant its own prompt and look.")}
              <//>
            `}
    <//>
    ${
      creating &&
      html`
        <${NewProject} session=${session} onClose=${() => setCreating(false)} />
      `
    }
  `;
}

function NewProject({ session, onClose }) {
  const { api } = session;
  async function create({ name, title }) {
    // A PUT replaces, so it would wipe a project that has this name.
    const taken = (await api.all("/api/projects")).some((project) => project.name === name);
    if (taken) throw new Error(t("A project named “{name}” exists already.", { name }));
    await api.call("PUT", projectPath(name), { title: title || null });
    await session.refresh(); // An account now owns one more.
    go({ view: "projects", id: name });
  }
  return html`
    <${FormDialog}
      title=${t("New project")}
      verb=${t("Create")}
      action=${create}
      onClose=${onClose}
    >
      <${Field}
        label=${t("Name")}
        name="name"
        pattern=${"[\\w\\-]{1,64}"}
        autocomplete="off"
        required
        hint=${t("Letters, digits, - and _. It is part of the chat page's address, and cannot change.")}
      />
      <${Field} label=${t("Title")} name="title" maxlength="200" />
    <//>
  `;
}
