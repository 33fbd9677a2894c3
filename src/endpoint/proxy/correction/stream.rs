//! Rewrites the events of a stream.
//!
//! The fragments of a call are held until it ends. A text passes until its first digit, since no
//! earlier byte can change, and is then held until it ends. If a point changes, one held event
//! gets the whole content, and the others are removed or emptied. Otherwise all pass as they were.
//! The remaining events keep their `sequence_number`.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    ops::Range,
};

use super::{
    CorrectionFailure,
    converter::Converter,
    events::{ChannelKey, Member, Operation, StreamEvent},
    framing::{END_MARKER, Framer},
    rewriter::MAX_BUFFERED_BYTES,
    value::{ModelValue, ValueHeader, ValueKind, has_digit},
};
use crate::{
    action::{RewriteError, TextEdit, apply_edits},
    protocol::{RawJson, RawObject},
};

/// The bytes that a channel or a queued frame is assumed to occupy, apart from its text.
const OVERHEAD_BYTES: usize = 128;

struct QueuedFrame {
    text: String,
    edits: Vec<TextEdit>,
    /// The number of its fragments that are held.
    hold_count: usize,
    /// Whether the frame has no information other than one fragment.
    is_removable: bool,
    is_removed: bool,
}

struct HeldFragment {
    /// Counts every frame that was ever queued.
    frame_number: usize,
    range: Range<usize>,
}

#[derive(Default)]
struct Channel {
    header: ValueHeader,
    /// The concatenated fragments, with their escapes.
    content: String,
    /// The length of the prefix of `content` that is not held.
    released_length: usize,
    has_digit: bool,
    held_fragments: Vec<HeldFragment>,
}

impl Channel {
    fn for_key(key: ChannelKey) -> Self {
        let kind = match key.member {
            Member::Text(_) => ValueKind::Text,
            Member::Call(_) => ValueKind::Arguments,
        };
        Self { header: ValueHeader::from_kind(kind), ..Self::default() }
    }

    fn must_hold(&self) -> bool {
        match self.header.kind {
            // A number can start with a sign or a decimal point.
            ValueKind::Text => self.has_digit || self.content.ends_with(['-', '+', '.']),
            ValueKind::Arguments | ValueKind::Verbatim => true,
            ValueKind::ServerInput => false,
        }
    }

    /// Some relays give parallel calls one index, and others repeat the id in each delta.
    fn is_continued_by(&self, header: &ValueHeader) -> bool {
        match &header.call_id {
            Some(id) => self.header.call_id.as_ref() == Some(id),
            None => header.tool_name.is_empty() || !self.has_complete_arguments(),
        }
    }

    fn has_complete_arguments(&self) -> bool {
        // The limit keeps the total time linear if every fragment repeats the tool's name.
        const MAX_PARSED_LENGTH: usize = 4096;
        self.content.ends_with('}')
            && self.content.len() <= MAX_PARSED_LENGTH
            && RawObject::parse(&RawJson(&format!("\"{}\"", self.content)).to_text()).is_some()
    }
}

pub struct StreamRewriter {
    framer: Framer,
    channels: BTreeMap<ChannelKey, Channel>,
    /// The first frame with a held fragment, and the frames that must stay behind it.
    queue: VecDeque<QueuedFrame>,
    /// The frame number of the front of `queue`.
    dequeued_count: usize,
    queued_bytes: usize,
    /// The size of every channel so far, including closed ones.
    channel_bytes: usize,
    /// Set once a fragment may have been missed. All later bytes pass unchanged.
    is_disabled: bool,
    output: Vec<u8>,
}

impl StreamRewriter {
    pub fn new(framer: Framer) -> Self {
        Self {
            framer,
            channels: BTreeMap::new(),
            queue: VecDeque::new(),
            dequeued_count: 0,
            queued_bytes: 0,
            channel_bytes: 0,
            is_disabled: false,
            output: Vec::new(),
        }
    }

    /// Returns the bytes that can be sent now.
    pub fn push_chunk(&mut self, chunk: &[u8], converter: &mut Converter) -> Vec<u8> {
        if self.is_disabled {
            return chunk.into();
        }
        for frame in self.framer.push_chunk(chunk) {
            self.push_frame(frame, converter);
        }
        let buffered_bytes = self.framer.pending_length() + self.queued_bytes + self.channel_bytes;
        if buffered_bytes > MAX_BUFFERED_BYTES {
            self.disable_rewriting(CorrectionFailure::BufferLimitExceeded, converter);
        }
        if self.is_disabled {
            self.output.extend(self.framer.take_pending());
        }
        mem::take(&mut self.output)
    }

    /// Returns the held bytes. Those of an incomplete event, call or text are unchanged.
    pub fn finish_stream(mut self, converter: &mut Converter) -> Vec<u8> {
        let mut pending = self.framer.take_pending();
        let text = String::from_utf8_lossy(&pending).into_owned();
        let event = self.framer.extract_event(&text);
        let is_last_line =
            matches!(self.framer, Framer::JsonLines(_)) && RawObject::parse(&event).is_some();
        if is_last_line || event.trim() == END_MARKER {
            self.push_frame(mem::take(&mut pending), converter);
        } else if !text.trim().is_empty() {
            converter.report_failure(CorrectionFailure::IncompleteStream);
        }
        self.abort_channels(converter);
        self.flush_queue();
        self.output.extend(pending);
        self.output
    }

    fn disable_rewriting(&mut self, failure: CorrectionFailure, converter: &mut Converter) {
        converter.report_failure(failure);
        self.is_disabled = true;
        self.abort_channels(converter);
        self.flush_queue();
    }

    fn push_frame(&mut self, frame: Vec<u8>, converter: &mut Converter) {
        if self.is_disabled {
            return self.output.extend(frame);
        }
        let text = str::from_utf8(&frame).ok();
        let source = text.map_or_default(|text| self.framer.extract_event(text));
        let event = match source.trim() {
            "" => Some(StreamEvent::default()),
            END_MARKER => {
                Some(StreamEvent { operations: vec![Operation::CloseAll], ..Default::default() })
            }
            json => RawObject::parse(json).map(|event| StreamEvent::decode(&event)),
        };
        let Some((text, event)) = text.zip(event) else {
            self.disable_rewriting(CorrectionFailure::MalformedResponse, converter);
            return self.output.extend(frame);
        };
        if let Some(response_id) = &event.response_id {
            converter.register_response(response_id);
        }
        // The first element of an array has no separator, so no frame may precede it.
        let can_overtake =
            self.queue.front().is_none_or(|first| self.framer.is_movable(&first.text));
        if event.operations.is_empty() && !event.is_ordered && can_overtake {
            return self.output.extend(frame);
        }

        let is_content = |operation: &&Operation| {
            matches!(operation, Operation::Append(..) | Operation::Convert(_))
        };
        let has_one_value = event.operations.iter().filter(is_content).count() == 1;
        self.queued_bytes += text.len() + OVERHEAD_BYTES;
        self.queue.push_back(QueuedFrame {
            text: text.into(),
            edits: Vec::new(),
            hold_count: 0,
            is_removable: event.is_fragment_only && has_one_value && self.framer.is_movable(text),
            is_removed: false,
        });
        for operation in event.operations {
            self.apply_operation(operation, &source, converter);
        }
        converter.commit_conversions();
        self.flush_queue();
    }

    /// Applies an `operation` of the last queued frame, whose event is `source`.
    fn apply_operation(&mut self, operation: Operation, source: &str, converter: &mut Converter) {
        match operation {
            Operation::Declare(key, header) => self.declare_call(key, header, converter),
            Operation::Append(key, fragment) => self.append_fragment(key, fragment, source),
            Operation::CloseWithCopy(key, copy) => {
                let channel = self.channels.remove(&key).unwrap_or_else(|| Channel::for_key(key));
                let value = ModelValue::new(channel.header.clone(), copy);
                self.close_channel(channel, converter);
                self.convert_value(&value, source, converter);
            }
            Operation::CloseGroup(group) => {
                for channel in self.take_group(group) {
                    self.close_channel(channel, converter);
                }
            }
            Operation::WithdrawGroup(group) => {
                for channel in self.take_group(group) {
                    self.release_fragments(&channel.held_fragments);
                }
            }
            Operation::CloseAll => {
                for channel in mem::take(&mut self.channels).into_values() {
                    self.close_channel(channel, converter);
                }
            }
            Operation::Abort => self.abort_channels(converter),
            Operation::Convert(value) => self.convert_value(&value, source, converter),
            Operation::Fail(failure) => converter.report_failure(failure),
        }
    }

    fn declare_call(&mut self, key: ChannelKey, header: ValueHeader, converter: &mut Converter) {
        self.channel_bytes +=
            header.tool_name.len() + header.call_id.as_ref().map_or(0, String::len);
        match self.channels.get_mut(&key).filter(|channel| channel.is_continued_by(&header)) {
            Some(channel) => {
                if header.tool_name.is_empty() || header.tool_name == channel.header.tool_name {
                    return;
                }
                channel.header.tool_name.push_str(&header.tool_name);
            }
            None => {
                self.channel_bytes += OVERHEAD_BYTES;
                let channel = Channel { header, ..Channel::default() };
                if let Some(previous) = self.channels.insert(key, channel) {
                    self.close_channel(previous, converter);
                }
            }
        }
        if let Some(frame) = self.queue.back_mut() {
            frame.is_removable = false;
        }
    }

    fn append_fragment(&mut self, key: ChannelKey, fragment: &str, source: &str) {
        let frame_number = self.dequeued_count + self.queue.len().saturating_sub(1);
        let Some((frame, range)) = self.queue.back_mut().zip(source.substr_range(fragment)) else {
            return;
        };
        let channel = self.channels.entry(key).or_insert_with(|| {
            self.channel_bytes += OVERHEAD_BYTES;
            Channel::for_key(key)
        });
        self.channel_bytes += fragment.len();
        channel.content.push_str(fragment);
        channel.has_digit |= has_digit(&RawJson(&format!("\"{fragment}\"")).to_text());
        channel.held_fragments.push(HeldFragment { frame_number, range: range.into() });
        frame.hold_count += 1;
        if !channel.must_hold() {
            channel.released_length = channel.content.len();
            let fragments = mem::take(&mut channel.held_fragments);
            self.release_fragments(&fragments);
        }
    }

    fn convert_value(&mut self, value: &ModelValue, source: &str, converter: &mut Converter) {
        match converter.convert_value(value) {
            Ok(edits) => {
                if let Some(frame) = self.queue.back_mut() {
                    frame.edits.extend(value.locate_edits(source, edits));
                }
            }
            Err(failure) => converter.report_failure(failure),
        }
    }

    fn take_group(&mut self, group: u64) -> Vec<Channel> {
        let first = ChannelKey { group, member: Member::Text(0) };
        let last = ChannelKey { group, member: Member::Call(u64::MAX) };
        self.channels.extract_if(first..=last, |_, _| true).map(|(_, channel)| channel).collect()
    }

    fn close_channel(&mut self, channel: Channel, converter: &mut Converter) {
        let Channel { header, content, released_length, held_fragments, .. } = channel;
        let value = ModelValue { header, pieces: vec![&content], is_escaped: true };
        match converter.convert_value(&value) {
            Ok(edits) if edits.is_empty() => {}
            Ok(edits) if edits.iter().all(|edit| edit.range.start >= released_length) => {
                let held_content = apply_edits(&content, &edits).split_off(released_length);
                self.merge_fragments(&held_fragments, held_content);
            }
            Ok(_) => converter.report_failure(RewriteError::VerificationFailed.into()),
            Err(failure) => converter.report_failure(failure),
        }
        self.release_fragments(&held_fragments);
    }

    /// Moves `content` into the first frame that must be sent anyway, or else into the last.
    fn merge_fragments(&mut self, fragments: &[HeldFragment], mut content: String) {
        let carrier_index = (fragments.iter())
            .position(|fragment| self.get_frame(fragment).is_some_and(|frame| !frame.is_removable))
            .unwrap_or(fragments.len().saturating_sub(1));
        for (index, fragment) in fragments.iter().enumerate() {
            let Some(frame) = self.get_frame(fragment) else { continue };
            let is_carrier = index == carrier_index;
            let replacement = if is_carrier { mem::take(&mut content) } else { String::new() };
            frame.edits.push(TextEdit { range: fragment.range.clone(), replacement });
            frame.is_removed = frame.is_removable && !is_carrier;
        }
    }

    /// Releases the fragments of every open channel unchanged.
    fn abort_channels(&mut self, converter: &mut Converter) {
        for channel in mem::take(&mut self.channels).into_values() {
            let is_plain_text = channel.header.kind == ValueKind::Text && !channel.has_digit;
            if !channel.held_fragments.is_empty() && !is_plain_text {
                converter.report_failure(CorrectionFailure::IncompleteStream);
            }
            self.release_fragments(&channel.held_fragments);
        }
    }

    fn release_fragments(&mut self, fragments: &[HeldFragment]) {
        for fragment in fragments {
            if let Some(frame) = self.get_frame(fragment) {
                frame.hold_count -= 1;
            }
        }
    }

    fn get_frame(&mut self, fragment: &HeldFragment) -> Option<&mut QueuedFrame> {
        self.queue.get_mut(fragment.frame_number.checked_sub(self.dequeued_count)?)
    }

    fn flush_queue(&mut self) {
        while let Some(frame) = self.queue.pop_front_if(|frame| frame.hold_count == 0) {
            self.dequeued_count += 1;
            self.queued_bytes -= frame.text.len() + OVERHEAD_BYTES;
            if !frame.is_removed {
                self.output.extend(apply_edits(&frame.text, &frame.edits).into_bytes());
            }
        }
    }
}
