/** What to offer a login. The gateway decides what it may do: this only hides dead ends. */
export function rightsOf({ roles, projects, user }) {
  const has = (...wanted) => wanted.some((role) => roles.includes(role));
  const hasProjects = projects?.length !== 0;
  const isStaff = has("admin", "auditor", "analyst", "producer");
  return {
    projects,
    administer: has("admin"),
    makeKeys: hasProjects && has("admin"),
    audit: hasProjects && has("admin", "auditor"),
    analyse: hasProjects && has("admin", "auditor", "analyst", "usage"),
    seeProjects: isStaff,
    seeReads: projects === null && has("admin", "auditor"),
    seeStatus: projects === null && !user && isStaff,
  };
}
