import { Api } from "./api.js";
import { Store } from "./store.js";

/** Who is logged in by cookie. `api` makes calls as them. */
export class Session extends Store {
  api = new Api({
    headers: () => (this.state.csrf ? { "X-CSRF-Token": this.state.csrf } : {}),
    refused: () => this.loggedIn && this.refresh(),
  });

  constructor() {
    super({ kind: "none", roles: [] });
  }

  get loggedIn() {
    return this.state.kind !== "none";
  }

  /** Learn who is logged in, and use the code of a printed link if the address has one. */
  async start() {
    const code = new URLSearchParams(location.hash.slice(1)).get("login");
    if (code) history.replaceState(null, "", location.pathname);
    await this.refresh();
    if (code) await this.logIn({ code }).catch((linkError) => this.set({ linkError }));
    return this;
  }

  async refresh() {
    this.set({ linkError: null, ...(await this.api.get("/api/session")) });
  }

  logIn(proof) {
    return this.#change("POST", "/api/session", proof);
  }

  register(account) {
    return this.#change("POST", "/api/accounts", account);
  }

  changePassword(passwords) {
    return this.#change("PUT", "/api/session/password", passwords);
  }

  logOut() {
    return this.#change("DELETE", "/api/session");
  }

  async #change(method, path, body) {
    await this.api.call(method, path, body);
    await this.refresh();
  }
}
