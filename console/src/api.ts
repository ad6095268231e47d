// Requests to the server that served the page.

/** The body of a refusal. */
interface Refusal {
  error_code?: number;
  message?: string;
  /** The replies of the statements that ran. */
  entities?: Entity[];
  statementIndex?: number;
}

export class ApiError extends Error {
  /** `status` is 0 when the server did not answer. `ways` are the login schemes that a 401 offers. */
  constructor(
    message: string,
    readonly status: number,
    readonly ways = "",
    readonly refusal: Refusal = {},
  ) {
    super(message);
  }
}

export const isLost = (error: unknown): boolean => error instanceof ApiError && error.status === 0;

export function lost(): never {
  throw new ApiError("The server does not answer.", 0);
}

/** Has an `answer` event for each reply of the server, whatever it says. */
export const connection = new EventTarget();

const PATIENCE_MS = 15_000;

export type Entity = Record<string, unknown> & { "@type": string; statementText: string };

/** What `SET` and `DEFINE` have said. */
export interface Session {
  properties: Record<string, string>;
  sessionVariables: Record<string, string>;
}

// Only in memory, so that no password is left in the browser's storage.
let authorization: string | undefined;

export function setAuthorization(header: string | undefined): void {
  authorization = header;
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
}

export async function request(
  path: string,
  body?: object,
  signal?: AbortSignal,
  login = authorization,
): Promise<Response> {
  const headers = new Headers({ "X-Requested-With": "console" });
  if (login) headers.set("Authorization", login);
  const options = { method: body ? "POST" : "GET", body: body && JSON.stringify(body), headers, signal };
  const response = await fetch(path, options).catch(lost);
  const refusal = response.ok ? undefined : ((await response.json().catch(() => ({}))) as Refusal);
  // That is a proxy speaking.
  if (response.status >= 502 && refusal?.error_code === undefined) lost();
  connection.dispatchEvent(new Event("answer"));
  if (!refusal) return response;
  const message = refusal.message ?? `The server answered with status ${response.status}.`;
  throw new ApiError(message, response.status, response.headers.get("Freshet-Authenticate") ?? "", refusal);
}

export async function exchange<T>(path: string, body?: object, signal = AbortSignal.timeout(PATIENCE_MS)): Promise<T> {
  return (await (await request(path, body, signal)).json().catch(lost)) as T;
}

export const get = <T>(path: string): Promise<T> => exchange(path);

/** For the console's own statements, which are all quick. */
export function ksql<T = Entity>(sql: string, session?: Session): Promise<T[]> {
  return exchange("ksql", { ksql: sql, ...session });
}

export function quoted(name: string): string {
  // The server would take `${...}` for a variable, even between quotes.
  return `\`${name.replaceAll("`", "``").replaceAll("${", () => "$${")}\``;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
