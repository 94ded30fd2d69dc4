import { t } from "./i18n.js";
import { html, useLayoutEffect, useRef } from "./preact.js";
import { useAction } from "./tasks.js";
import { Button, Problem } from "./widgets.js";

/** A labelled control. `as` is its tag. */
export const Field = ({ label, hint, as = "input", children, ...rest }) => html`
  <div class="field">
    <label>
      <span>${label}</span>
      <${as} aria-label=${label} ...${rest}>${children}<//>
    </label>
    ${
      hint &&
      html`
        <small>${hint}</small>
      `
    }
  </div>
`;

export const Check = ({ label, hint, ...rest }) => html`
  <label class="check">
    <input type="checkbox" ...${rest} />
    <span>
      ${label}${
        hint &&
        html`
          <small>${hint}</small>
        `
      }
    </span>
  </label>
`;

/** A submit handler that calls `take(values by name, FormData)`. */
export const submitting = (take) => (event) => {
  event.preventDefault();
  const data = new FormData(event.currentTarget);
  take(Object.fromEntries(data), data);
};

export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const element = dialog.current;
    element.showModal();
    return () => element.close(); // Gives the focus back to what opened it.
  }, []);
  return html`
    <dialog ref=${dialog} aria-label=${title} oncancel=${onClose}>
      <h2>${title}</h2>
      ${children}
    </dialog>
  `;
}

/** A form in a dialog, which closes once `action` has succeeded. */
export function FormDialog({ title, verb, kind = "primary", action, onClose, children }) {
  const submit = useAction(async (...given) => {
    await action(...given);
    onClose();
  });
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <form class="stack" onSubmit=${submitting(submit.run)}>
        ${children}
        <${Problem} error=${submit.error} />
        <div class="row end">
          <${Button} onClick=${onClose}>${t("Cancel")}<//>
          <${Button} type="submit" kind=${kind} disabled=${submit.busy}>${verb}<//>
        </div>
      </form>
    <//>
  `;
}
