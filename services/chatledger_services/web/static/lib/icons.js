import { html } from "./preact.js";

const PATHS = {
  chart: "M5 20v-8M12 20V4M19 20V9",
  chat: "M8 4h8a4 4 0 0 1 4 4v6a4 4 0 0 1-4 4H9l-5 3V8a4 4 0 0 1 4-4z",
  check: "M5 13l4 4L19 7",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  down: "M7 14V4H3v10zM7 14l4 7c2 0 3-1 3-3v-3h5c1.5 0 2-1 2-2l-2-7c-.5-1.5-1-2-2-2H7",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13 7l4 4",
  folder: "M3 5h6l2 3h10v11H3z",
  key: "M4 16a4 4 0 1 0 8 0 4 4 0 0 0-8 0M11 13l9-9M16 8l3 3",
  left: "M15 6l-6 6 6 6",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  retry: "M19.5 14a8 8 0 1 1-1.5-7l2 2M20 4v5h-5",
  right: "M9 6l6 6-6 6",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  up: "M7 10v10H3V10zM7 10l4-7c2 0 3 1 3 3v3h5c1.5 0 2 1 2 2l-2 7c-.5 1.5-1 2-2 2H7",
  user: "M8 8a4 4 0 1 0 8 0 4 4 0 0 0-8 0M4 21c1-8 15-8 16 0",
};

export const Icon = ({ name }) => html`
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>
`;
