// Names and values that look like HTML, Mermaid or DOT. The exports are drawn by Mermaid and Graphviz themselves.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { instance } from "@viz-js/viz";
import type { Page } from "playwright-core";
import { button, eventually, ksql, rowsOf, run, visit, withConsole } from "./harness.js";

const COLUMN = `<img src=x>"]-->n0 %%{init}%% #35; &lt; **b** _i_ \\N $$x$$ fa:fa-car`;
const STREAM = `<i>"s"</i>|{a}`;
const VALUE = `<script>alert("it's")</script> \`x\` end`;
const literal = `'${VALUE.replaceAll("'", "''")}'`;

await ksql(`CREATE STREAM \`${STREAM}\` (\`${COLUMN}\` STRING) WITH (KAFKA_TOPIC='odd', VALUE_FORMAT='JSON', PARTITIONS=1);
  CREATE STREAM copied AS SELECT * FROM \`${STREAM}\` WHERE \`${COLUMN}\` = ${literal};
  INSERT INTO \`${STREAM}\` VALUES (${literal});`);

async function assertShows(page: Page, ...texts: string[]): Promise<void> {
  for (const text of texts)
    await page.locator("main :visible").getByText(text).filter({ visible: true }).first().waitFor();
  assert.equal(await page.locator("main :is(img, i, script):not(.cm-widgetBuffer)").count(), 0);
}

async function exported(page: Page, format: string): Promise<string> {
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, format).click()]);
  return readFileSync(await download.path(), "utf8");
}

/** Runs in a blank page that has loaded Mermaid. */
async function drawMermaid(text: string): Promise<string> {
  const { mermaid } = window as unknown as {
    mermaid: { render: (id: string, text: string) => Promise<{ svg: string }> };
  };
  return (await mermaid.render("graph", text)).svg;
}

await withConsole(async (page) => {
  await run(page, "SELECT * FROM copied;");
  await page.getByText("FINISHED").waitFor();
  await run(page, `SELECT CAST(\`${COLUMN}\` AS INT) AS n FROM \`${STREAM}\`;`);
  await assertShows(page, "Warning: the query had 1 failed expression", "<script>alert(");
  await run(page, "SET 'auto.offset.reset' = 'earliest'; EXPLAIN CSAS_COPIED_0; SELECT * FROM copied EMIT CHANGES;");
  await eventually(() => rowsOf(page), [[VALUE]]);
  await assertShows(page, COLUMN, STREAM);
  await button(page, "Stop").click();
  await visit(page, "Catalog");
  await button(page, "Sample rows").click();
  await assertShows(page, COLUMN, STREAM, VALUE);
  await visit(page, "Queries");
  await assertShows(page, literal);
  await visit(page, "Flow");
  await button(page, `stream ${STREAM}`).click();
  await assertShows(page, COLUMN, STREAM);
  await button(page, "query CSAS_COPIED_0").press("Enter");
  await button(page, "step FILTER").click();
  await assertShows(page, COLUMN, literal);

  const graph = JSON.parse(await exported(page, "JSON")) as { nodes: unknown[]; edges: { value: string[] }[] };
  assert.deepEqual(graph.edges[0].value, [`${COLUMN} STRING`]);
  const blank = await (await page.context().browser()?.newContext())?.newPage();
  assert.ok(blank);
  await blank.addScriptTag({ path: "node_modules/mermaid/dist/mermaid.min.js" });
  const pictures = {
    Mermaid: await blank.evaluate(drawMermaid, await exported(page, "Mermaid")),
    DOT: (await instance()).renderString(await exported(page, "DOT"), { format: "svg" }),
  };
  for (const [format, svg] of Object.entries(pictures)) {
    await blank.setContent(svg);
    assert.equal(await blank.locator("g.node").count(), graph.nodes.length, format);
    assert.equal(await blank.locator("svg :is(img, i, em, strong, code, script, math)").count(), 0, format);
    const text = (await blank.locator("g.node").allTextContents()).join("\n");
    // Mermaid drops the space at which it wraps a line.
    const unspaced = (words: string): string => words.replaceAll(" ", "");
    for (const part of [COLUMN, STREAM, literal]) assert.ok(unspaced(text).includes(unspaced(part)), `${format} lacks ${part} in ${text}`);
  }
});
