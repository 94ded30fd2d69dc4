// Choosing a project. A login that is limited to some must name one of them in every query.
import { Field } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html } from "../lib/preact.js";

export const chosenProject = (may, address) => address.project || may.projects?.[0];

export function ProjectField({ may, project, ...rest }) {
  const shared = { key: project, name: "project", label: t("Project"), ...rest };
  if (may.projects === null) {
    return html`
      <${Field} ...${shared} placeholder=${t("All projects")} defaultValue=${project} />
    `;
  }
  const option = (name) => html`
    <option value=${name} defaultSelected=${name === project}>${name}</option>
  `;
  return html`
    <${Field} ...${shared} as="select">${may.projects.map(option)}<//>
  `;
}
