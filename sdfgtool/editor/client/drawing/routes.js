// Places the nodes of one dataflow graph with dagre, and leads its edges between them.

import { ENTRY, EXIT } from "./elements.js";
import { LINE, VOLUME, clipped, widthOf } from "./measure.js";

const PORT_GAP = 12;
const [LONGEST_LABEL, SHORTEST_NAME] = [44, 10];
const MOST_SOLUTIONS = 2000;
const solutions = new Map();

/** With each access node's writer joined straight to its readers. */
export function withoutAccessNodes({ children, edges }) {
  const hidden = new Set(children.filter((child) => child.kind === "access").map((child) => child.key));
  const writers = new Map(edges.filter((edge) => hidden.has(edge.to)).map((edge) => [edge.to, edge.from]));
  const joined = edges.map((edge) => ({ ...edge, from: writers.get(edge.from) ?? edge.from, isNamed: true }));
  return {
    children: children.filter((child) => !hidden.has(child.key)),
    edges: joined.filter((edge) => !hidden.has(edge.from) && !hidden.has(edge.to)),
  };
}

/** A scalar's edge would only repeat the name of its access node. A long name gives way to the subscripts. */
function labelOf(edge, hasVolume) {
  const saysMore = edge.text !== edge.container || edge.isNamed || edge.from === ENTRY || edge.to === EXIT;
  if (!edge.text || !saysMore) return null;
  const room = Math.max(LONGEST_LABEL - edge.text.length + edge.container.length, SHORTEST_NAME);
  const isPlain = edge.text.startsWith(edge.container);
  const short = isPlain ? clipped(edge.container, room) + edge.text.slice(edge.container.length) : edge.text;
  const text = clipped(short, LONGEST_LABEL);
  return { text, width: widthOf(text) * 0.88 + 8 + (hasVolume ? VOLUME : 0), height: LINE, hasVolume };
}

/** The memlets of one container between two nodes take one way, with their labels stacked. So a stencil stays narrow. */
function bundlesOf(routes) {
  const bundles = new Map();
  for (const route of routes) {
    const key = [route.edge.from, route.edge.to, route.edge.container].join(" ");
    bundles.set(key, [...(bundles.get(key) ?? []), route]);
  }
  return [...bundles.values()];
}

function solveGraph(nodes, links, isMap) {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ nodesep: 22, edgesep: 14, ranksep: 32 });
  for (const [key, width, height] of nodes) graph.setNode(key, { width, height });
  if (isMap) for (const key of [ENTRY, EXIT]) graph.setNode(key, { width: 1, height: 0 });
  links.forEach(([from, to, width, height, weight], at) =>
    graph.setEdge(from, to, { width, height, weight, labelpos: "c" }, String(at)),
  );
  for (const [key] of isMap ? nodes : []) {
    if (!graph.inEdges(key).length) graph.setEdge(ENTRY, key, { weight: 1 }, "inside");
    if (!graph.outEdges(key).length) graph.setEdge(key, EXIT, { weight: 1 }, "inside");
  }
  dagre.layout(graph);
  // Where nothing else decides, dagre puts what came first on the right.
  const placed = graph.edges().map((edge) => graph.edge(edge));
  for (const point of [
    ...graph.nodes().map((key) => graph.node(key)),
    ...placed,
    ...placed.flatMap((edge) => edge.points),
  ])
    point.x *= -1;
  return graph;
}

/** A drag or an edit leaves most graphs as they were, so their solutions are kept. */
function solutionOf(...problem) {
  const key = JSON.stringify(problem);
  if (solutions.size > MOST_SOLUTIONS) solutions.clear();
  if (!solutions.has(key)) solutions.set(key, solveGraph(...problem));
  return solutions.get(key);
}

/** Gives each box its `x` and `y`. Returns a route for each edge, with the bends that lead it past other nodes. */
export function arrangeGraph(boxes, edges, isMap, hasVolumes) {
  const routes = edges.map((edge) => ({ edge, label: labelOf(edge, hasVolumes) }));
  const nodes = boxes.map(({ element, width, height }) => [element.key, width, height]);
  const bundles = bundlesOf(routes);
  const labelsOf = (bundle) => bundle.map((route) => route.label).filter(Boolean);
  const links = bundles.map((bundle) => {
    const [{ edge }, labels] = [bundle[0], labelsOf(bundle)];
    const width = Math.max(0, ...labels.map((label) => label.width));
    return [edge.from, edge.to, width, labels.length * LINE, edge.kind === "order" ? 1 : 2];
  });
  const graph = solutionOf(nodes, links, isMap);

  const rowHeights = new Map();
  const widenRow = (y, height) => rowHeights.set(y, Math.max(rowHeights.get(y) ?? 0, height));
  for (const box of boxes) {
    const { x, y } = graph.node(box.element.key);
    Object.assign(box, { x: x - box.width / 2, y: y - box.height / 2, row: y });
    widenRow(y, box.height);
  }
  const band = (y) => [y - (rowHeights.get(y) ?? 0) / 2, y + (rowHeights.get(y) ?? 0) / 2];
  for (const box of boxes) box.band = band(box.row);
  bundles.forEach((bundle, at) => {
    const [from, to, width, height] = links[at];
    const { points, x, y } = graph.edge(from, to, String(at));
    for (const route of bundle) {
      route.bends = points.slice(1, -1).flatMap((point) => [...new Set(band(point.y))].map((y) => ({ x: point.x, y })));
    }
    labelsOf(bundle).forEach((label, line) => {
      const drop = (line + 0.5) * LINE - height / 2;
      Object.assign(label, { x, y: y + drop, width, drop });
    });
  });
  return routes;
}

/** Where an edge meets a box: as near to `wanted` as the shape and the other edges allow. */
function spreadPorts(box, ports, side) {
  const isRound = Boolean(box.element.container);
  const inset = isRound ? box.width * 0.27 : Math.min(24, box.width / 2);
  const [left, right] = [box.x + inset, box.x + box.width - inset];
  const gap = Math.min(PORT_GAP, (right - left) / Math.max(1, ports.length - 1));
  ports.sort((first, second) => first.wanted - second.wanted);
  ports.forEach((port, at) => {
    const lowest = at ? ports[at - 1].x + gap : left;
    port.x = Math.min(Math.max(port.wanted, lowest), right - gap * (ports.length - 1 - at));
    const across = isRound ? (2 * (port.x - box.x)) / box.width - 1 : 0;
    port.y = box.y + (box.height / 2) * (1 + side * Math.sqrt(1 - across * across));
  });
}

/** Completes each route's `points`. A map's entry ends at `top`, and its exit starts at `bottom`. */
export function attachRoutes(routes, boxes, top, bottom) {
  const ends = new Map(boxes.map((box) => [box.element.key, { box, arriving: [], leaving: [] }]));
  const middle = (box) => box.x + box.width / 2;
  for (const route of routes) {
    const [from, to] = [ends.get(route.edge.from), ends.get(route.edge.to)];
    route.isFree = Boolean(from?.box.isMoved || to?.box.isMoved);
    if (route.isFree) route.bends = [];
    const [first, last] = [route.bends[0]?.x ?? middle((to ?? from).box), route.bends.at(-1)?.x];
    route.start = { wanted: first, x: first, y: top };
    route.end = { wanted: last ?? middle((from ?? to).box), x: last ?? middle((from ?? to).box), y: bottom };
    from?.leaving.push(route.start);
    to?.arriving.push(route.end);
  }
  for (const { box, arriving, leaving } of ends.values()) {
    spreadPorts(box, arriving, -1);
    spreadPorts(box, leaving, 1);
  }
  for (const route of routes) {
    const { start, end, edge } = route;
    if (route.isFree) {
      if (edge.from === ENTRY) start.x = end.x;
      if (edge.to === EXIT) end.x = start.x;
      if (route.label)
        Object.assign(route.label, { x: (start.x + end.x) / 2, y: (start.y + end.y) / 2 + route.label.drop });
      route.points = [start, end];
      continue;
    }
    // Beside a taller node, an edge runs straight until it has left the row.
    const [below, above] = [ends.get(edge.from)?.box.band[1], ends.get(edge.to)?.box.band[0]];
    const leave = below > start.y + 16 ? [{ x: start.x, y: below }] : [];
    const arrive = above < end.y - 16 ? [{ x: end.x, y: above }] : [];
    route.points = [start, ...leave, ...route.bends, ...arrive, end];
  }
}
