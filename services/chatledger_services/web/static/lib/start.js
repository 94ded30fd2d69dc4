import { language } from "./i18n.js";
import { html, render } from "./preact.js";
import { Session } from "./session.js";
import { useStore } from "./store.js";
import { useLoad } from "./tasks.js";
import { Loaded } from "./widgets.js";

/** Draw `Page`, once it is known who is logged in. */
export function start(Page) {
  const session = new Session();
  // A login link that is opened in this page's own tab changes only the hash.
  addEventListener("hashchange", () => location.hash.startsWith("#login=") && session.start());
  function Root() {
    document.documentElement.lang = useStore(language).code;
    useStore(session);
    const started = useLoad(() => session.start(), []);
    return html`
      <${Loaded} of=${started}>
        ${() => html`
          <${Page} session=${session} />
        `}
      <//>
    `;
  }
  render(
    html`
      <${Root} />
    `,
    document.getElementById("app"),
  );
}
