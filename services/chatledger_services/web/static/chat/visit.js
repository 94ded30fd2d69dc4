import { Api, projectPath } from "../lib/api.js";

/** One user in one project. `api` makes calls with their short-lived token, and renews it. */
export class Visit {
  #session;
  #token = null;

  constructor(session, project) {
    this.#session = session;
    this.project = project;
    this.api = new TokenApi({
      headers: () => this.#headers(),
      refused: () => (this.#token = null),
    });
  }

  async begin() {
    await this.#headers();
    return this;
  }

  conversationId(name) {
    return `${this.user}:${this.project}:${name}`;
  }

  async #headers() {
    try {
      return { Authorization: `Bearer ${await (this.#token ??= this.#newToken())}` };
    } catch (error) {
      this.#token = null;
      throw error;
    }
  }

  async #newToken() {
    const path = `${projectPath(this.project)}/visit`;
    const { token, user } = await this.#session.api.call("POST", path, {});
    if (user !== (this.user ??= user)) location.reload(); // Another tab has logged in or out.
    return token;
  }
}

/** The gateway says when a token has expired: this device's clock may be wrong. */
class TokenApi extends Api {
  open(...request) {
    return super.open(...request).catch((error) => {
      if (error.status !== 401) throw error;
      return super.open(...request);
    });
  }
}
