import { t } from "./i18n.js";
import { html, useLayoutEffect, useRef, useState } from "./preact.js";
import { IconButton } from "./widgets.js";

/** A page with a sidebar, which on a phone is a drawer that the header opens. */
export function Shell({ sidebar, header, children }) {
  const [open, setOpen] = useState(false);
  const drawer = useRef();
  useLayoutEffect(() => void (open && drawer.current.focus()), [open]);
  const close = () => setOpen(false);
  return html`
    <div class="shell" data-open=${open ? "" : null}>
      <aside
        ref=${drawer}
        tabindex="-1"
        onClick=${(event) => event.target.closest("a") && close()}
        onKeyDown=${(event) => event.key === "Escape" && close()}
      >
        ${sidebar}
      </aside>
      <div class="scrim" onClick=${close}></div>
      <main>
        <header class="bar">
          <${IconButton}
            icon="menu"
            kind="quiet menu"
            label=${t("Menu")}
            aria-expanded=${open}
            onClick=${() => setOpen(!open)}
          />
          ${header}
        </header>
        ${children}
      </main>
    </div>
  `;
}
