using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Text;
using Lanternfish.Native;

namespace Lanternfish
{
    /// <summary>A call failed at once, or the server refused a request.</summary>
    public sealed class LanternfishException : Exception
    {
        internal LanternfishException(ResultCode code, Reason reason, string message) : base(message) =>
            (Code, Reason) = (code, reason);

        /// <summary>Why the call failed. It is <c>Ok</c> if the call went through, and failed later.</summary>
        public ResultCode Code { get; }

        /// <summary>Why it failed later.</summary>
        public Reason Reason { get; }
    }

    static unsafe class Interop
    {
        public delegate ResultCode Filler(LfBuffer* buffer);

        /// <summary>Returns whether the call found anything.</summary>
        public static bool Check(ResultCode result) => result == ResultCode.Ok || (result < 0 && Throw(result));

        // Apart from Check, so that Check is inlined.
        static bool Throw(ResultCode result) => throw new LanternfishException(result, Reason.None, Text(C.lf_last_error()));

        public static string Text(byte* text) => Marshal.PtrToStringUTF8((IntPtr)text);

        public static byte Flag(bool flag) => flag ? (byte)1 : (byte)0;

        public static uint Millis(TimeSpan time) => (uint)Math.Clamp(Math.Ceiling(time.TotalMilliseconds), 0, uint.MaxValue);

        /// <summary>Repeats a call until the buffer is large enough. Null means that it found nothing.</summary>
        public static byte[]? ReadBytes(Filler fill)
        {
            for (var bytes = new byte[256]; ;)
            {
                fixed (byte* data = bytes)
                {
                    var buffer = new LfBuffer { data = data, capacity = (nuint)bytes.Length };
                    var result = fill(&buffer);
                    if (result != ResultCode.ErrorBuffer) return Check(result) ? bytes[..(int)buffer.length] : null;
                    bytes = new byte[(int)buffer.length + 1];
                }
            }
        }

        public static string? ReadText(Filler fill) => ReadBytes(fill) is { } bytes ? Encoding.UTF8.GetString(bytes) : null;
    }

    /// <summary>The C strings of one call.</summary>
    sealed unsafe class Strings : IDisposable
    {
        readonly List<IntPtr> made = new List<IntPtr>();

        public byte* Add(string? text)
        {
            if (text == null) return null;
            if (text.Contains('\0')) throw new ArgumentException("Text must not have a NUL character.");
            made.Add(Marshal.StringToCoTaskMemUTF8(text));
            return (byte*)made[^1];
        }

        public byte* Add(Properties? properties) => Add(properties?.ToJson());

        public void Dispose() => made.ForEach(Marshal.FreeCoTaskMem);
    }

    sealed unsafe class PlayerHandle : SafeHandle
    {
        public PlayerHandle(LfPlayer* player) : base(IntPtr.Zero, true) => SetHandle((IntPtr)player);

        public override bool IsInvalid => handle == IntPtr.Zero;

        protected override bool ReleaseHandle() => C.lf_player_free((LfPlayer*)handle) == ResultCode.Ok;
    }

    /// <summary>Keeps a player from being freed, by another thread or the finalizer, until a call returns.</summary>
    readonly unsafe ref struct Borrowed
    {
        readonly PlayerHandle handle;

        public Borrowed(PlayerHandle handle)
        {
            var added = false;
            handle.DangerousAddRef(ref added);
            this.handle = handle;
        }

        public LfPlayer* Pointer => (LfPlayer*)handle.DangerousGetHandle();

        public void Dispose() => handle.DangerousRelease();
    }
}
