/** What to offer a login. The gateway decides what it may do: this only hides dead ends. */
export function rightsOf({ roles, projects }) {
  const has = (...wanted) => wanted.some((role) => roles.includes(role));
  return {
    administer: has("admin"),
    audit: has("admin", "auditor"),
    analyse: has("admin", "auditor", "analyst"),
    seeStatus: projects === null,
  };
}
