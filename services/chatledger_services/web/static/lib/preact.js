export * from "../vendor/htm/standalone.mjs";
