// The ways in which the report can colour a cloud.
import { classTable, lookUp, NO_CLASS, rampTable } from "viewer/colours.js";
import { classEntries, rampEntries } from "viewer/legend.js";
import { HIDDEN, PLAIN, STRESSED } from "viewer/raster.js";

/**
 * Each has a `name`, a `legend`, a byte for each point in `values` with a `table` of their colours,
 * and the `classes` by which the toggles hide points.
 */
export function colouringsOf(cloud, palette) {
  const { fused, reference, sources } = cloud;
  const byClass = (name, values, names, colours, [missing, colour], classes = values) => ({
    name,
    values,
    classes,
    table: classTable(colours, colour),
    legend: [
      ...classEntries(names, colours),
      ...(values.includes(NO_CLASS) ? classEntries([missing], [colour]) : []),
    ],
  });
  const byLevel = (name, values, low, high) => ({
    name,
    values,
    classes: fused,
    table: rampTable(palette.ramp),
    legend: rampEntries(low, palette.ramp, high),
  });
  const noPrediction = ["no prediction", palette.none];
  const bySource = ({ name, groups, classes, colours, votes }) => {
    const single = votes.map((g) => (groups[g]?.length === 1 ? groups[g][0] : NO_CLASS));
    return byClass(`Source: ${name}`, votes, classes, colours, noPrediction, single);
  };
  const errors = () => {
    const values = reference.map((truth, i) => (truth === fused[i] ? NO_CLASS : truth));
    const names = cloud.classes.map((name) => `missed ${name}`);
    const rest = ["no error", palette.correct];
    return {
      ...byClass("Errors", values, names, cloud.error_colours, rest, reference),
      stress: true,
    };
  };
  const lowest = 1 / cloud.classes.length;
  const unsure = cloud.confidence.map((level) => Math.min((255 - level) / (1 - lowest), 255));

  return [
    byClass("Fused class", fused, cloud.classes, cloud.colours, noPrediction),
    reference &&
      byClass("Reference", reference, cloud.classes, cloud.colours, ["no label", palette.neutral]),
    reference && errors(),
    byLevel("Confidence", unsure, "sure", "unsure"),
    sources.length && byLevel("Disagreement", cloud.dissent, "no source differs", "all do"),
    ...sources.map(bySource),
  ].filter(Boolean);
}

/** For a view, without the `hidden` classes. */
export function paintOf({ values, table, classes, stress }, hidden) {
  const styles = values.map((value, i) => {
    if (hidden.has(classes[i])) return HIDDEN;
    return stress && value !== NO_CLASS ? STRESSED : PLAIN;
  });
  return { colours: lookUp(table, values), styles };
}
