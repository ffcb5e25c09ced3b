package otlp

import (
	"encoding/binary"
	"math"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
)

const (
	spanTraceID    field = 1
	spanID         field = 2
	spanTraceState field = 3
	spanParentID   field = 4
	spanName       field = 5
	spanKind       field = 6
	spanStart      field = 7
	spanEnd        field = 8
	spanAttributes field = 9
	spanStatus     field = 15
	spanFlags      field = 16
)

// Span is a span being encoded, or some of one's fields. Protobuf fields can be
// joined in any order, so those that spans share are encoded once and appended.
// Every string given to its methods must be valid UTF-8.
type Span []byte

// BeginSpan starts a span record in scratch. Times are Unix nanoseconds.
func BeginSpan(scratch []byte, id, parent trace.SpanID, start, end int64) Span {
	return Span(beginRecord(scratch)).appendIDsAndTimes(id, parent, start, end)
}

func (s Span) appendIDsAndTimes(id, parent trace.SpanID, start, end int64) Span {
	const bytes, fixed = byte(protowire.BytesType), byte(protowire.Fixed64Type)
	s = append(append(s, byte(spanID)<<3|bytes, 8), id[:]...)
	if parent.IsValid() {
		s = append(append(s, byte(spanParentID)<<3|bytes, 8), parent[:]...)
	}
	s = binary.LittleEndian.AppendUint64(append(s, byte(spanStart)<<3|fixed), uint64(start))
	return binary.LittleEndian.AppendUint64(append(s, byte(spanEnd)<<3|fixed), uint64(end))
}

// FinishRecord finishes a span. Whatever was added after it had plainBytes bytes is captured text.
func (s Span) FinishRecord(plainBytes int) Record { return endRecord(s, 1, len(s)-plainBytes) }

// AppendTrace adds the trace's id and state.
func (s Span) AppendTrace(id trace.TraceID, state trace.TraceState) Span {
	s = appendBytes(s, spanTraceID, id[:])
	if state.Len() > 0 {
		s = appendString(s, spanTraceState, state.String())
	}
	return s
}

// AppendFlags adds the trace flags, and whether the parent is in another process.
func (s Span) AppendFlags(flags trace.TraceFlags, remoteParent bool) Span {
	return appendFlags(s, spanFlags, flags, remoteParent)
}

func appendFlags(b []byte, number field, flags trace.TraceFlags, remote bool) []byte {
	value := uint32(flags) | uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK)
	if remote {
		value |= uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK)
	}
	return protowire.AppendFixed32(protowire.AppendTag(b, number, protowire.Fixed32Type), value)
}

// AppendName adds the span's kind and its name: operation, then subject if there is one.
func (s Span) AppendName(kind trace.SpanKind, operation, subject string) Span {
	b, mark := beginMessage(s, spanName)
	b = append(b, operation...)
	if subject != "" {
		b = append(append(b, ' '), subject...)
	}
	return appendVarint(endMessage(b, mark), spanKind, uint64(kind)) // the two enumerations agree
}

// AppendErrorStatus sets the status to Error, with no message.
func (s Span) AppendErrorStatus() Span { return s.appendStatus(tracepb.Status_STATUS_CODE_ERROR, "") }

func (s Span) appendStatus(code tracepb.Status_StatusCode, message string) Span {
	b, mark := beginMessage(s, spanStatus)
	return endMessage(appendVarint(appendText(b, 2, message), 3, uint64(code)), mark)
}

// AppendString adds a string attribute, unless value is empty.
func (s Span) AppendString(key, value string) Span {
	if value == "" {
		return s
	}
	if size := len(value) + 2; isShortAttribute(key, size) {
		return append(append(s.beginShortAttribute(key, size), 1<<3|byte(protowire.BytesType), byte(len(value))), value...)
	}
	return s.AppendAttribute(attribute.String(key, value))
}

// AppendOneString adds an attribute that is an array of one string, unless value is empty.
func (s Span) AppendOneString(key, value string) Span {
	if value == "" {
		return s
	}
	if size := len(value) + 6; isShortAttribute(key, size) {
		const bytes = byte(protowire.BytesType)
		s = append(s.beginShortAttribute(key, size), 5<<3|bytes, byte(size-2), 1<<3|bytes, byte(size-4), 1<<3|bytes, byte(len(value)))
		return append(s, value...)
	}
	return s.AppendAttribute(attribute.StringSlice(key, []string{value}))
}

// AppendInt adds an integer attribute.
func (s Span) AppendInt(key string, value int64) Span {
	if size := 1 + protowire.SizeVarint(uint64(value)); isShortAttribute(key, size) {
		return binary.AppendUvarint(append(s.beginShortAttribute(key, size), 3<<3|byte(protowire.VarintType)), uint64(value))
	}
	return s.AppendAttribute(attribute.Int64(key, value))
}

// AppendFloat adds a floating-point attribute.
func (s Span) AppendFloat(key string, value float64) Span {
	if size := 9; isShortAttribute(key, size) {
		return binary.LittleEndian.AppendUint64(append(s.beginShortAttribute(key, size), 4<<3|byte(protowire.Fixed64Type)), math.Float64bits(value))
	}
	return s.AppendAttribute(attribute.Float64(key, value))
}

// AppendTrue adds a Boolean attribute that is true.
func (s Span) AppendTrue(key string) Span {
	if size := 2; isShortAttribute(key, size) {
		return append(s.beginShortAttribute(key, size), 2<<3|byte(protowire.VarintType), 1)
	}
	return s.AppendAttribute(attribute.Bool(key, true))
}

// isShortAttribute reports whether every length is one byte in an attribute whose AnyValue has valueSize bytes.
func isShortAttribute(key string, valueSize int) bool { return len(key)+valueSize+4 < 0x80 }

// beginShortAttribute adds all of a short attribute but the fields of its AnyValue.
func (s Span) beginShortAttribute(key string, valueSize int) Span {
	const bytes = byte(protowire.BytesType)
	s = append(append(s, byte(spanAttributes)<<3|bytes, byte(len(key)+valueSize+4), 1<<3|bytes, byte(len(key))), key...)
	return append(s, 2<<3|bytes, byte(valueSize))
}

// AppendAttribute adds an attribute of any type.
func (s Span) AppendAttribute(kv attribute.KeyValue) Span {
	return appendAttribute(s, spanAttributes, kv)
}
