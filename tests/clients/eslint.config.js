import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["build", "eslint.config.js"] },
  js.configs.recommended,
  ...typescript.configs.strictTypeChecked,
  { languageOptions: { parserOptions: { projectService: true } } },
];
