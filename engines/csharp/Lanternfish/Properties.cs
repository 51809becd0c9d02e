using System;
using System.Collections.Generic;
using System.Linq;
using Lanternfish.Native;
using static Lanternfish.Interop;

namespace Lanternfish
{
    /// <summary>A property's value. Text, numbers and flags convert to it.</summary>
    public sealed class Value
    {
        internal Value(ValueKind kind, string text = "", double number = 0) => (Kind, Text, Number) = (kind, text, number);

        /// <summary>What it holds.</summary>
        public ValueKind Kind { get; }
        /// <summary>Its text. A value of another kind that was read has its JSON here.</summary>
        public string Text { get; }
        /// <summary>Its number, or 0.</summary>
        public double Number { get; }
        /// <summary>Whether it is true, or a number other than 0.</summary>
        public bool IsTrue => Number != 0;

        internal double Max;
        internal Value[]? Choices;

        /// <summary>Any JSON value, such as an array.</summary>
        public static Value Json(string json) => new Value(ValueKind.Json, json);

        /// <summary>In a filter: a number in this range, whose ends may be infinite.</summary>
        public static Value Range(double min, double max) => new Value(ValueKind.Range, number: min) { Max = max };

        /// <summary>In a filter: any of these.</summary>
        public static Value AnyOf(params Value[] values) =>
            new Value(ValueKind.Json, "[]") { Choices = values.Length > 0 ? values : null };

        /// <summary>Text.</summary>
        public static implicit operator Value(string text) => new Value(text == null ? ValueKind.Null : ValueKind.Text, text ?? "");
        /// <summary>A number.</summary>
        public static implicit operator Value(double number) => new Value(ValueKind.Number, number: number);
        /// <summary>A flag.</summary>
        public static implicit operator Value(bool flag) => new Value(ValueKind.Bool, number: Flag(flag));

        /// <summary>The value, for showing.</summary>
        public override string ToString() =>
            Kind == ValueKind.Number ? Number.ToString() : Kind == ValueKind.Bool ? IsTrue.ToString() : Text;
    }

    /// <summary>Properties by key, or a filter on them. In a change, null removes a key.</summary>
    public sealed unsafe class Properties : Dictionary<string, Value?>
    {
        /// <summary>Reads a JSON object.</summary>
        public static Properties FromJson(string json)
        {
            using var strings = new Strings();
            var text = strings.Add(json);
            var properties = new Properties();
            ResultCode AddNext(LfBuffer* storage)
            {
                LfProperty it;
                var result = C.lf_json_property_at(text, (nuint)properties.Count, &it, storage);
                if (result != ResultCode.Ok) return result;
                var kind = (ValueKind)it.kind;
                properties.Add(Text(it.key), kind == ValueKind.Null ? null : new Value(kind, Text(it.text), it.number));
                return result;
            }
            while (ReadBytes(AddNext) != null) { }
            return properties;
        }

        /// <summary>Writes a JSON object.</summary>
        public string ToJson()
        {
            using var strings = new Strings();
            LfProperty Describe(string key, Value? it) => new LfProperty
            {
                key = strings.Add(key),
                kind = (uint)(it?.Kind ?? ValueKind.Null),
                text = strings.Add(it?.Text),
                number = it?.Number ?? 0,
                max = it?.Max ?? 0,
            };
            var all = this.SelectMany(it => it.Value?.Choices ?? new[] { it.Value }, (it, value) => Describe(it.Key, value)).ToArray();
            return ReadText(json =>
            {
                fixed (LfProperty* first = all) return C.lf_json_from_properties(first, (nuint)all.Length, json);
            })!;
        }
    }

    /// <summary>The state that the previous host saved.</summary>
    public sealed unsafe class Checkpoint
    {
        internal Checkpoint(string json) => Json = json;

        /// <summary>The state as JSON.</summary>
        public string Json { get; }

        /// <summary>The state, if it was saved as properties.</summary>
        public Properties ToProperties() => Properties.FromJson(Json);

        /// <summary>The state, if it was saved as bytes.</summary>
        public byte[] ToBytes()
        {
            using var strings = new Strings();
            var json = strings.Add(Json);
            return ReadBytes(data => C.lf_json_to_bytes(json, data))!;
        }
    }
}
