// Streams and tables: their schemas, their queries and some of their rows.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { ksql, quoted } from "./api";
import { type Field, type Source, describeSources, typeName } from "./describe";
import { EditorLink, Empty, Problem, Table } from "./parts";
import { usePoll } from "./poll";
import { link } from "./route";
import { Sample } from "./sample";

export function CatalogPage({ name, isDark }: { name: string | null; isDark: boolean }): VNode {
  const { value: sources, error } = usePoll(describeSources, 3000);
  const [filter, setFilter] = useState("");
  const chosen = name === null ? sources?.at(0) : sources?.find((source) => source.name === name);
  if (!sources || (sources.length === 0 && name === null)) {
    return (
      <section class="page">
        <Problem error={error} />
        {sources && (
          <Empty title="No streams or tables yet">
            Declare one in the <EditorLink />, with <code>CREATE STREAM</code>.
          </Empty>
        )}
      </section>
    );
  }
  return (
    <section class="page split" aria-label="Catalog">
      <nav class="list" aria-label="Streams and tables">
        <input
          type="search"
          aria-label="Filter"
          placeholder="Filter"
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        {sources
          .filter((source) => source.name.toLowerCase().includes(filter.toLowerCase()))
          .map((source) => (
            <a key={source.name} href={link("catalog", { name: source.name })} aria-current={source === chosen}>
              <span>{source.name}</span>
              <span class={`tag ${source.type.toLowerCase()}`}>{source.type.toLowerCase()}</span>
            </a>
          ))}
      </nav>
      {chosen ? (
        <SourceView key={chosen.name} source={chosen} isDark={isDark} />
      ) : (
        <Empty title={`There is no stream or table named ${name ?? ""}`}>
          It may have been dropped. Upper and lower case differ here.
        </Empty>
      )}
    </section>
  );
}

export function Columns({ fields }: { fields: Field[] }): VNode {
  const rows = fields.map((field) => [
    <code>{field.name}</code>,
    <code>{typeName(field.schema)}</code>,
    field.type?.toLowerCase() ?? "value",
  ]);
  return <Table titles={["Column", "Type", "Part"]} rows={rows} />;
}

function SourceView({ source, isDark }: { source: Source; isDark: boolean }): VNode {
  const [samples, setSamples] = useState(0);
  const { value: extended } = usePoll(
    () => ksql<{ sourceDescription: Source }>(`DESCRIBE ${quoted(source.name)} EXTENDED;`),
    5000,
  );
  const findings = extended
    ?.map(({ sourceDescription }) => sourceDescription.errorStats + sourceDescription.statistics)
    .join("");
  const queries = (title: string, list: { id: string }[]): VNode | false =>
    list.length > 0 && (
      <>
        <dt>{title}</dt>
        <dd>
          {list.map(({ id }) => (
            <a href={link("flow", { query: id })}>{id}</a>
          ))}
        </dd>
      </>
    );
  return (
    <article class="scrolling grow" aria-label={source.name}>
      <div class="bar">
        <h2 class="grow">{source.name}</h2>
        <a href={link("flow", { focus: source.name })}>Show in the flow</a>
        <button class="primary" onClick={() => setSamples(samples + 1)}>
          Sample rows
        </button>
      </div>
      <dl>
        <dt>Topic</dt>
        <dd>{source.topic}</dd>
        <dt>Formats</dt>
        <dd>
          key {source.keyFormat}
          {source.windowType && ` in ${source.windowType} windows`}, value {source.valueFormat}
        </dd>
        {queries("Written by", source.writeQueries)}
        {queries("Read by", source.readQueries)}
      </dl>
      <Columns fields={source.fields} />
      {samples > 0 && <Sample key={samples} source={source} isDark={isDark} />}
      <h3>Statement</h3>
      <pre>{source.statement}</pre>
      {findings && (
        <>
          <h3>Its queries on this server</h3>
          <pre>{findings}</pre>
        </>
      )}
    </article>
  );
}
