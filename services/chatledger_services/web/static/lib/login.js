import { Field, submitting } from "./forms.js";
import { t } from "./i18n.js";
import { html, useState } from "./preact.js";
import { useAction } from "./tasks.js";
import { Button, LanguageSwitch, Problem } from "./widgets.js";

const WAYS = { password: "Password", key: "API key", code: "Login code" };

/** The page for logging in or registering. An `operator` may also use a key or a printed code. */
export function Login({ session, mark, title, operator }) {
  const [way, setWay] = useState("password");
  const registering = way === "register";
  const submit = useAction((values) =>
    registering ? session.register(values) : session.logIn(values),
  );
  const tab = ([name, label]) => html`
    <${Button} aria-pressed=${name === way} onClick=${() => setWay(name)}>${t(label)}<//>
  `;
  return html`
    <main class="login">
      <form class="card stack" onSubmit=${submitting(submit.run)}>
        <header>
          ${mark}
          <h1>${title}</h1>
          <p class="muted">
            ${registering ? t("Create an account to begin.") : invitation(session)}
          </p>
        </header>
        ${
          operator &&
          !registering &&
          html`
            <div class="segments">${Object.entries(WAYS).map(tab)}</div>
          `
        }
        <${Proof} key=${way} way=${way} />
        <${Problem} error=${submit.error ?? session.state.linkError} />
        <${Button} type="submit" kind="primary" disabled=${submit.busy}>
          ${registering ? t("Create account") : t("Log in")}
        <//>
        ${
          session.state.registration &&
          html`
            <${Button} kind="quiet" onClick=${() => setWay(registering ? "password" : "register")}>
              ${registering ? t("I already have an account") : t("Register")}
            <//>
          `
        }
      </form>
      <${LanguageSwitch} />
    </main>
  `;
}

const invitation = (session) =>
  session.loggedIn
    ? t("This login may not chat here. Ask the operator to admit it, or use another.")
    : t("Log in to continue.");

function Proof({ way }) {
  if (way === "key" || way === "code") {
    const hint = way === "code" && t("It ends the link that “chatledger up” prints.");
    return html`
      <${Field}
        label=${t(WAYS[way])}
        hint=${hint}
        name=${way}
        type="password"
        autocomplete="off"
        required
      />
    `;
  }
  const autocomplete = way === "register" ? "new-password" : "current-password";
  return html`
    <${Field}
      label=${t("User name")}
      name="name"
      autocomplete="username"
      autocapitalize="none"
      required
    />
    <${Field}
      label=${t("Password")}
      name="password"
      type="password"
      autocomplete=${autocomplete}
      required
    />
  `;
}
