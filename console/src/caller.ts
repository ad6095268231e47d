import { createContext } from "preact";

export interface Caller {
  /** Empty when the server asks for no login. */
  name: string;
  /** The token names nobody, so the next one may be another person's. */
  anonymous?: boolean;
  role: "reader" | "writer" | "admin";
}

export const CallerContext = createContext<Caller>({ name: "", role: "reader" });
