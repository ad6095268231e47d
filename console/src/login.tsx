import type { VNode } from "preact";
import { type ApiError, basicAuthorization, request, setAuthorization } from "./api";
import type { Caller } from "./caller";
import { Problem } from "./parts";
import { useProblem } from "./problem";

interface Props {
  refusal: ApiError;
  /** Somebody was logged in until now. */
  hasLapsed: boolean;
  onLogin: (caller: Caller) => void;
}

export function Login({ refusal, hasLapsed, onLogin }: Props): VNode {
  const [problem, setProblem] = useProblem();
  const [takesPassword, takesToken] = ["Basic", "Bearer"].map((scheme) => refusal.ways.includes(`${scheme} realm=`));

  async function logIn(form: HTMLFormElement): Promise<void> {
    const [user, password, token] = ["user", "password", "token"].map(
      (name) => (new FormData(form).get(name) ?? "") as string,
    );
    const login = token ? `Bearer ${token.trim()}` : basicAuthorization(user, password);
    try {
      const response = await request("freshet/v1/caller", undefined, undefined, login);
      const caller = (await response.json()) as Caller;
      setAuthorization(login);
      onLogin(caller);
    } catch (error) {
      setProblem(error);
    }
  }

  return (
    <form
      class="login"
      onSubmit={(event) => {
        event.preventDefault();
        void logIn(event.currentTarget);
      }}
    >
      <h2>Log in</h2>
      {hasLapsed && <p role="status">Your login has ended: {refusal.message}</p>}
      {takesPassword && (
        <>
          <label>
            User <input name="user" autocomplete="username" autofocus />
          </label>
          <label>
            Password <input name="password" type="password" autocomplete="current-password" />
          </label>
        </>
      )}
      {takesToken && (
        <label>
          {takesPassword ? "Or a bearer token" : "Bearer token"}{" "}
          <input name="token" type="password" autocomplete="off" />
        </label>
      )}
      {takesPassword || takesToken ? <button class="primary">Log in</button> : <Problem error={refusal} />}
      <Problem error={problem} />
    </form>
  );
}
