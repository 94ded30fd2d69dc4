import { useLayoutEffect, useState } from "./preact.js";

/** State that lives outside any component. */
export class Store extends EventTarget {
  constructor(state) {
    super();
    this.state = state;
  }

  set(changes) {
    this.state = { ...this.state, ...changes };
    this.dispatchEvent(new Event("change"));
  }
}

/** A store's state. The component is drawn again when it changes. */
export function useStore(store) {
  const [, redraw] = useState();
  useLayoutEffect(() => {
    const changed = () => redraw({});
    store.addEventListener("change", changed);
    return () => store.removeEventListener("change", changed);
  }, [store]);
  return store.state;
}
