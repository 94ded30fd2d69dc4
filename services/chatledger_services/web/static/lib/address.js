import { useLayoutEffect, useState } from "./preact.js";

/** The values after `#` in the address, which say what a page shows. */
export function useAddress() {
  const [, redraw] = useState();
  useLayoutEffect(() => {
    const changed = () => redraw({});
    addEventListener("hashchange", changed);
    return () => removeEventListener("hashchange", changed);
  }, []);
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export const link = (values) =>
  `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;

export function go(values) {
  location.hash = link(values);
}
