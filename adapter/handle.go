package adapter

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentotel/agentotel/event"
)

// handle names a span of a run. It is a value, so that starting a span allocates nothing.
type handle struct {
	run  *Run
	id   trace.SpanID
	kind spanKind
}

func (r *Run) getHandle() handle {
	if r == nil || r.adapter == nil {
		return handle{}
	}
	return handle{r, r.spanContext.SpanID(), runSpan}
}

func (r *Run) getSpanHandle(i int) handle { return handle{r, r.spans.open[i].id, r.spans.open[i].kind} }

// update calls change with the run's mutex held and the span's index, unless the span has ended. It is not for the run's own handle.
func (h handle) update(change func(i int)) {
	h.run.update(func() {
		if i := h.run.spans.indexByID(h.id); i >= 0 {
			change(i)
		}
	})
}

// IsRecording reports whether the span has started and has not ended.
func (h handle) IsRecording() (open bool) {
	h.run.update(func() {
		i := h.run.spans.indexByID(h.id)
		open = h.kind == runSpan || i >= 0 && (h.kind != turnSpan || h.run.spans.open[i].detail.end == 0)
	})
	return open
}

// Context returns ctx with this span as its span, so that the host's spans nest under it.
// A run that is started under a tool call's context is a sub-agent's.
func (h handle) Context(ctx context.Context) context.Context {
	if h.run == nil {
		return ctx
	}
	h.update(func(i int) {
		span := &h.run.spans.open[i]
		span.contextExposed, span.getDetail().ctx = true, ctx
		if span.isModelCall() {
			span.detail.sdkSpan = cmp.Or(asSDKSpan(trace.SpanFromContext(ctx)), span.detail.sdkSpan)
		}
	})
	return trace.ContextWithSpan(context.WithValue(ctx, handleKey{}, h), contextSpan{handle: h})
}

// SetAttributes sets attributes on the span. A key that the adapter writes itself is dropped and counted.
func (h handle) SetAttributes(attributes ...attribute.KeyValue) {
	h.updateHostData(func(host *hostData) { host.setAttributes(attributes) })
}

// AddEvent adds an event to the span.
func (h handle) AddEvent(name string, options ...trace.EventOption) {
	h.updateHostData(func(host *hostData) { host.addEvent(name, trace.NewEventConfig(options...)) })
}

// AddLink adds a link to the span.
func (h handle) AddLink(link trace.Link) {
	h.updateHostData(func(host *hostData) { host.addLink(link) })
}

func (h handle) updateHostData(change func(*hostData)) {
	r := h.run
	r.update(func() {
		host := &r.root.host
		if h.kind != runSpan {
			i := r.spans.indexByID(h.id)
			if i < 0 {
				return
			}
			host = &r.spans.open[i].host
		}
		if *host == nil {
			*host = newHostData(r.attributes)
		}
		change(*host)
	})
}

func (h handle) offerContent(kind event.ContentKind, text string) {
	h.update(func(i int) { h.run.captureContent(&h.run.spans.open[i], event.Content{Kind: kind, Text: text}) })
}

// IsRecording reports whether the run has started and has not ended.
func (r *Run) IsRecording() bool { return r.getHandle().IsRecording() }

// Context returns ctx with the run as its span, so that the host's spans nest under it.
func (r *Run) Context(ctx context.Context) context.Context { return r.getHandle().Context(ctx) }

// SetAttributes sets attributes on the run's own span. [RunInfo.Attributes] are on all of its spans.
func (r *Run) SetAttributes(attributes ...attribute.KeyValue) {
	r.getHandle().SetAttributes(attributes...)
}

// AddEvent adds an event to the run's span.
func (r *Run) AddEvent(name string, options ...trace.EventOption) {
	r.getHandle().AddEvent(name, options...)
}

// AddLink adds a link to the run's span.
func (r *Run) AddLink(link trace.Link) { r.getHandle().AddLink(link) }

// handleKey is the context key of the innermost handle. The host's own spans do not hide it.
type handleKey struct{}

func getContextHandle(ctx context.Context) handle {
	h, _ := ctx.Value(handleKey{}).(handle)
	return h
}

// RunFromContext returns the run of the innermost handle whose Context made ctx, or nil.
func RunFromContext(ctx context.Context) *Run { return getContextHandle(ctx).run }

// RequestFromContext returns the innermost handle in ctx if it is a request, or else the zero Request.
func RequestFromContext(ctx context.Context) Request {
	if h := getContextHandle(ctx); h.kind == requestSpan {
		return Request{h}
	}
	return Request{}
}

// ToolFromContext returns the innermost handle in ctx if it is a tool call, or else the zero Tool.
func ToolFromContext(ctx context.Context) Tool {
	if h := getContextHandle(ctx); h.kind == toolSpan {
		return Tool{h}
	}
	return Tool{}
}
